//! Convolution and its gradients against the definition.

mod common;

use common::{Array, Random, on_any_threads};
use rushlight_cpu::Number;
use rushlight_cpu::conv::{self, Geometry};

#[derive(Clone, Copy, Debug)]
struct Case {
    images: usize,
    /// The input and output channels of a group.
    channels: [usize; 2],
    size: [usize; 2],
    kernel: [usize; 2],
    geometry: Geometry,
}

impl Case {
    fn output_size(&self) -> Option<[usize; 2]> {
        let Geometry { stride, padding, dilation, .. } = self.geometry;
        let room = |axis: usize| {
            (self.size[axis] + 2 * padding[axis]).checked_sub(dilation[axis] * (self.kernel[axis] - 1) + 1)
        };
        Some([room(0)? / stride[0] + 1, room(1)? / stride[1] + 1])
    }

    /// Calls `term` with the row-major indices in the output, the input and the weight of each term of the definition.
    fn for_terms(&self, [oh, ow]: [usize; 2], mut term: impl FnMut(usize, usize, usize)) {
        let Self { images, channels: [c, o], size: [h, w], kernel: [kh, kw], geometry } = *self;
        let Geometry { stride, padding, dilation, groups } = geometry;
        for plane in 0..images * groups * o {
            for tap in 0..c * kh * kw {
                let (source, weight) = (plane / o * c + tap / (kh * kw), plane % (groups * o) * c * kh * kw + tap);
                for y in 0..oh {
                    let row = (y * stride[0] + tap / kw % kh * dilation[0]).wrapping_sub(padding[0]);
                    for x in 0..ow {
                        let column = (x * stride[1] + tap % kw * dilation[1]).wrapping_sub(padding[1]);
                        if row < h && column < w {
                            term((plane * oh + y) * ow + x, (source * h + row) * w + column, weight);
                        }
                    }
                }
            }
        }
    }

    fn check<T: Number>(&self, random: &mut Random) {
        let Some([oh, ow]) = self.output_size() else { return };
        let Self { images, channels: [c, o], size: [h, w], kernel: [kh, kw], ref geometry } = *self;
        let shapes = [
            [images, geometry.groups * o, oh, ow],
            [images, geometry.groups * c, h, w],
            [geometry.groups * o, c, kh, kw],
        ];
        let [grad, input, weight] = shapes.map(|shape| random.input::<T>(&shape));
        let bias = random.one_in(2).then(|| random.input::<T>(&shapes[0][1..2]));

        let [g, x, f] = [&grad, &input, &weight].map(Array::values);
        let mut expected = [&g, &x, &f].map(|values| vec![0.0; values.len()]);
        if let Some(bias) = bias.as_ref().map(Array::values) {
            expected[0] = (0..g.len()).map(|index| bias[index / (oh * ow) % bias.len()]).collect();
        }
        self.for_terms([oh, ow], |output, input, weight| {
            expected[0][output] += x[input] * f[weight];
            expected[1][input] += g[output] * f[weight];
            expected[2][weight] += g[output] * x[input];
        });

        let results =
            on_any_threads(shapes.map(|shape| random.output::<T>(&shape)), |[output, grad_input, grad_weight]| {
                conv::forward(output, &input.view(), &weight.view(), bias.as_ref().map(Array::view).as_ref(), geometry)
                    .unwrap();
                conv::backward_input(grad_input, &grad.view(), &weight.view(), geometry).unwrap();
                conv::backward_weight(grad_weight, &grad.view(), &input.view(), geometry).unwrap();
            });
        for (pass, terms) in [c * kh * kw, o * kh * kw, images * oh * ow].into_iter().enumerate() {
            results[pass].assert_close(&expected[pass], (terms as f64).sqrt(), (pass, self));
        }
    }
}

#[test]
fn small_convolutions_with_any_parameters() {
    let random = &mut Random(1);
    for index in 0..700 {
        let mut pair = |choices: &[usize]| [random.pick(choices), random.pick(choices)];
        let (stride, padding, dilation) =
            (pair(&[1, 1, 1, 2, 2, 3, 7]), pair(&[0, 0, 1, 1, 2, 5]), pair(&[1, 1, 1, 2, 3, 6]));
        let (size, kernel) = (pair(&[1, 2, 4, 7, 8, 13]), pair(&[1, 1, 2, 3, 3, 5]));
        let (few, many) = (pair(&[1, 1, 2, 3, 5]), pair(&[0, 1, 3, 4, 8, 9, 16, 19, 35]));
        let groups = random.pick(&[1, 1, 1, 2, 3, 8, 19]);
        let (images, channels) = (random.pick(&[0, 1, 1, 1, 2, 2, 3, 7, 14]), if groups > 2 { few } else { many });
        let case = Case { images, channels, size, kernel, geometry: Geometry { stride, padding, dilation, groups } };
        if index % 3 == 0 { case.check::<f64>(random) } else { case.check::<f32>(random) }
    }
}

#[test]
fn convolutions_of_several_bands_chunks_and_blocks() {
    let random = &mut Random(2);
    for (images, channels, size, kernel, stride, padding, dilation, groups) in [
        (2, [3, 33], [37, 29], [3, 3], 1, 1, 1, 1),
        (3, [10, 17], [41, 38], [3, 3], 2, 1, 1, 1),
        (11, [50, 12], [7, 7], [3, 3], 1, 1, 1, 1),
        (1, [47, 210], [4, 5], [3, 3], 1, 1, 1, 1),
        (1, [210, 47], [5, 4], [3, 3], 1, 1, 1, 1),
        (2, [420, 20], [9, 9], [1, 1], 1, 0, 1, 1),
        (3, [20, 40], [23, 23], [1, 1], 2, 0, 1, 1),
        (2, [3, 10], [45, 45], [7, 7], 2, 3, 1, 1),
        (2, [2, 9], [50, 70], [16, 16], 16, 0, 1, 1),
        (1, [2, 10], [30, 30], [23, 23], 1, 4, 1, 1),
        (1, [4, 35], [40, 40], [3, 3], 1, 18, 18, 1),
        (2, [3, 9], [1, 2500], [1, 5], 1, 0, 2, 2),
        (1, [2, 3], [1, 5000], [1, 3], 3, 0, 700, 1),
        (2, [1, 1], [45, 50], [3, 3], 1, 1, 1, 21),
        (2, [1, 2], [70, 66], [3, 3], 2, 1, 1, 9),
        (2, [50, 3], [6, 6], [3, 3], 1, 1, 1, 10),
        (3, [20, 35], [12, 13], [1, 1], 1, 0, 1, 1),
        (2, [9, 3], [1, 150], [1, 1], 1, 0, 1, 1),
        (2, [1, 17], [15, 9], [1, 1], 1, 0, 1, 1),
        (15, [9, 2], [35, 33], [3, 3], 1, 1, 1, 1),
        (29, [3, 1], [9, 11], [5, 5], 2, 2, 1, 1),
    ] {
        let geometry = Geometry { stride: [stride; 2], padding: [padding; 2], dilation: [dilation; 2], groups };
        let case = Case { images, channels, size, kernel, geometry };
        assert!(case.output_size().is_some());
        case.check::<f32>(random);
        case.check::<f64>(random);
    }
}
