//! `#[derive(Module)]`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Attribute, Field, ItemStruct, Member, PatType, ReturnType, Token};

enum Forward {
    Layer,
    Custom(Punctuated<PatType, Token![,]>, ReturnType),
    None,
}

pub(crate) fn expand(item: TokenStream) -> syn::Result<TokenStream> {
    let item: ItemStruct = syn::parse2(item)?;
    let (name, visibility, type_name) = (&item.ident, &item.vis, item.ident.to_string());
    let (generics, arguments, bounds) = item.generics.split_for_impl();
    let visits = item.fields.iter().zip(item.fields.members()).map(visit).collect::<syn::Result<Vec<_>>>()?;
    let entry = match forward(&item.attrs)? {
        Forward::Layer => quote! {
            impl #generics ::rushlight::nn::Layer for #name #arguments #bounds {
                fn call(&self, input: &::rushlight::Tensor) -> ::rushlight::Tensor {
                    ::rushlight::nn::enter(self, || self.forward(input))
                }
            }
        },
        Forward::Custom(parameters, result) => {
            let names = parameters.iter().map(|parameter| &parameter.pat);
            quote! {
                impl #generics #name #arguments #bounds {
                    /// Runs the module.
                    #visibility fn call(&self, #parameters) #result {
                        ::rushlight::nn::enter(self, || self.forward(#(#names),*))
                    }
                }
            }
        }
        Forward::None => quote!(),
    };
    Ok(quote! {
        impl #generics ::rushlight::nn::Module for #name #arguments #bounds {
            fn type_name(&self) -> &'static str {
                #type_name
            }

            fn visit_fields<'module>(&'module self, visitor: &mut ::rushlight::nn::Visitor<'_, 'module>) {
                #(#visits)*
            }
        }

        impl #generics ::rushlight::nn::Field for #name #arguments #bounds {
            fn visit<'module>(&'module self, visitor: &mut ::rushlight::nn::Visitor<'_, 'module>) {
                visitor.module(self);
            }
        }

        #entry
    })
}

fn ours(attributes: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attributes.iter().filter(|attribute| attribute.path().is_ident("module"))
}

fn forward(attributes: &[Attribute]) -> syn::Result<Forward> {
    let mut forward = Forward::Layer;
    for attribute in ours(attributes) {
        attribute.parse_nested_meta(|meta| {
            forward = if meta.path.is_ident("no_forward") {
                Forward::None
            } else if meta.path.is_ident("forward") {
                let parameters;
                syn::parenthesized!(parameters in meta.input);
                Forward::Custom(Punctuated::parse_terminated(&parameters)?, meta.input.parse()?)
            } else {
                return Err(meta.error("expected `forward(name: Type, ...) -> Type` or `no_forward`"));
            };
            Ok(())
        })?;
    }
    Ok(forward)
}

fn visit((field, member): (&Field, Member)) -> syn::Result<TokenStream> {
    let name = match &member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(position) => position.index.to_string(),
    };
    let mut visit = quote_spanned!(field.ty.span()=> visitor.field(#name, &self.#member););
    for attribute in ours(&field.attrs) {
        attribute.parse_nested_meta(|meta| {
            visit = if meta.path.is_ident("skip") {
                quote!()
            } else if meta.path.is_ident("flatten") {
                quote_spanned!(field.ty.span()=> ::rushlight::nn::Field::visit(&self.#member, visitor);)
            } else {
                return Err(meta.error("expected `skip` or `flatten`"));
            };
            Ok(())
        })?;
    }
    Ok(visit)
}
