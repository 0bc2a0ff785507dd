//! Attention and its gradients against the definition.

mod common;

use common::{Array, Random, on_any_threads};
use rushlight_base::Layout;
use rushlight_cpu::Number;
use rushlight_cpu::attention::{self, Inputs};

#[derive(Clone)]
struct Case<T> {
    /// `[B, H, L, S, E, Ev]`.
    sizes: [usize; 6],
    /// The output's gradient, the query, the key and the value.
    arrays: [Array<T>; 4],
    mask: Option<Array<T>>,
    scale: f64,
    causal: bool,
}

impl<T: Number> Case<T> {
    fn new(random: &mut Random, sizes: [usize; 6], causal: bool) -> Self {
        let [b, h, l, s, e, ev] = sizes;
        let shapes = [[b, h, l, ev], [b, h, l, e], [b, h, s, e], [b, h, s, ev]];
        let scale = random.pick(&[2.0, 0.5, -1.0]) / (e.max(1) as f64).sqrt();
        Self { sizes, arrays: shapes.map(|shape| random.input(&shape)), mask: None, scale, causal }
    }

    /// The output, and the gradients of the query, the key and the value.
    fn run(&self, random: &mut Random) -> [Array<T>; 4] {
        let [grad, query, key, value] = &self.arrays.each_ref().map(Array::view);
        let mask = self.mask.as_ref().map(Array::view);
        let inputs = Inputs { query, key, value, mask: mask.as_ref(), scale: self.scale, causal: self.causal };
        let outputs = [random.output(grad.shape()), random.output(&self.sizes[..3])];
        let [output, logsumexp] =
            on_any_threads(outputs, |[output, logsumexp]| attention::forward(output, logsumexp, &inputs).unwrap());
        let [query, key, value] =
            on_any_threads([query, key, value].map(|array| random.output(array.shape())), |grads| {
                attention::backward(grads.each_ref(), grad, &output.view(), &logsumexp.view(), &inputs).unwrap();
            });
        [output, query, key, value]
    }

    fn reference(&self) -> [Vec<f64>; 4] {
        let [b, h, l, s, e, ev] = self.sizes;
        let ([g, q, k, v], mask) = (self.arrays.each_ref().map(Array::values), self.mask.as_ref().map(Array::values));
        let [mut output, mut dq, mut dk, mut dv] = [&g, &q, &k, &v].map(|values| vec![0.0; values.len()]);
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let add = |sums: &mut [f64], factor: f64, terms: &[f64]| {
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term)
        };
        for row in 0..b * h * l {
            let (first, seen) = (row / l * s, if self.causal { s.min(row % l + 1) } else { s });
            let (query, grad) = (&q[row * e..][..e], &g[row * ev..][..ev]);
            let score = |key: usize| {
                self.scale * dot(query, &k[(first + key) * e..]) + mask.as_ref().map_or(0.0, |mask| mask[row * s + key])
            };
            let scores: Vec<f64> = (0..seen).map(score).collect();
            let greatest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            if greatest == f64::NEG_INFINITY {
                continue;
            }
            let sum: f64 = scores.iter().map(|score| (score - greatest).exp()).sum();
            let weights = (first..).zip(scores.iter().map(|score| (score - greatest).exp() / sum));
            weights.clone().for_each(|(key, weight)| add(&mut output[row * ev..][..ev], weight, &v[key * ev..]));
            let mean = dot(grad, &output[row * ev..]);
            for (key, weight) in weights {
                let of_score = self.scale * weight * (dot(grad, &v[key * ev..]) - mean);
                add(&mut dq[row * e..][..e], of_score, &k[key * e..]);
                add(&mut dk[key * e..], of_score, query);
                add(&mut dv[key * ev..], weight, grad);
            }
        }
        [output, dq, dk, dv]
    }

    fn check(&self, random: &mut Random) {
        let [_, _, l, _, _, ev] = self.sizes;
        let magnitudes = [1, ev + 1, l * (ev + 1), l].map(|terms| (terms as f64).sqrt());
        for (index, (result, expected)) in self.run(random).iter().zip(self.reference()).enumerate() {
            result.assert_close(&expected, magnitudes[index], (index, self.sizes, self.causal, self.mask.is_some()));
        }
    }

    /// Adds a mask that hides some keys, the first blocks of some rows, and all of others.
    fn masked(mut self, random: &mut Random) -> Self {
        let mut mask = random.input::<T>(&self.sizes[..4]);
        let keys = self.sizes[3];
        mask.change(|index, value| match (index / keys % 7, index % keys) {
            (2, _) | (4, ..130) => f64::NEG_INFINITY,
            _ if random.one_in(4) => f64::NEG_INFINITY,
            _ => value,
        });
        self.mask = Some(mask);
        self
    }
}

fn check<T: Number>(random: &mut Random, sizes: [usize; 6], causal: bool, is_masked: bool) {
    let case = Case::<T>::new(random, sizes, causal);
    if is_masked { case.masked(random) } else { case }.check(random);
}

#[test]
fn small_heads_of_any_layout() {
    let random = &mut Random(1);
    for case in 0..300 {
        let (lengths, features) = ([0, 1, 1, 2, 4, 5, 9, 16, 17, 33, 70], [0, 1, 3, 8, 8, 16, 20, 33]);
        let sizes = [&[1, 1, 1, 1, 2, 2, 0][..], &[1, 2], &lengths, &lengths, &features, &features]
            .map(|choices| random.pick(choices));
        let check = if case % 3 == 0 { check::<f64> } else { check::<f32> };
        check(random, sizes, case % 2 == 0, case % 5 < 2);
    }
}

#[test]
fn sequences_of_several_blocks() {
    let random = &mut Random(2);
    for sizes in [
        [1, 1, 300, 290, 8, 5],
        [1, 2, 70, 270, 7, 16],
        [2, 1, 270, 60, 4, 3],
        [2, 3, 1, 700, 64, 64],
        [1, 2, 3, 300, 9, 70],
    ] {
        for case in 0..4 {
            check::<f32>(random, sizes, case & 1 != 0, case & 2 != 0);
        }
        check::<f64>(random, sizes, true, true);
    }
}

#[test]
fn a_large_finite_mask_over_a_whole_row_weighs_its_keys_equally() {
    let random = &mut Random(3);
    for queries in [2, 40] {
        let mut case = Case::<f32>::new(random, [1, 2, queries, 150, 8, 8], false);
        let mut mask = Array::new(Layout::contiguous([1, 2, queries, 150]), || 0.0);
        mask.change(|index, _| if index / 150 % 3 == 1 || index % 5 == 0 { f32::MIN.into() } else { 0.0 });
        case.mask = Some(mask);
        case.check(random);
    }
}

#[test]
fn later_keys_leave_the_bits_of_earlier_rows_alone() {
    let random = &mut Random(4);
    for (length, first_changed) in [(4, 2), (40, 21), (200, 133)] {
        let mut case = Case::<f32>::new(random, [1, 1, length, length, 8, 8], true);
        case.arrays = [(); 4].map(|()| Array::new(Layout::contiguous([1, 1, length, 8]), || random.value()));
        let mut changed = case.clone();
        for array in &mut changed.arrays[2..] {
            array.change(|index, value| if index / 8 < first_changed { value } else { -3e38 * value });
        }
        let [before, after] = [case, changed].map(|case| case.run(random));
        for (before, after) in before.iter().zip(&after).take(2) {
            let bits = |array: &Array<f32>| {
                array.elements()[..8 * first_changed].iter().map(|x| x.to_bits()).collect::<Vec<_>>()
            };
            assert_eq!(bits(before), bits(after));
        }
    }
}

#[test]
fn a_nan_in_a_query_reaches_its_row_alone() {
    let random = &mut Random(5);
    for queries in [3, 20] {
        let mut case = Case::<f32>::new(random, [1, 1, queries, 9, 4, 4], false);
        case.arrays[1] = Array::new(Layout::contiguous([1, 1, queries, 4]), || random.value());
        case.arrays[1].change(|index, value| if index == 5 { f64::NAN } else { value });
        for result in &case.run(random)[..2] {
            assert!(result.values().iter().enumerate().all(|(index, value)| value.is_nan() == (index / 4 == 1)));
        }
    }
}
