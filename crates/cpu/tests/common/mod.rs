//! Arrays of any layout, seeded random choices, and the checks that the kernels' tests share.
#![allow(dead_code, reason = "each test program uses only some of this")]

use std::fmt::Debug;
use std::sync::{Mutex, PoisonError};

use rushlight_base::Layout;
use rushlight_cpu::{Number, Strided, parallel};

/// A linear congruential generator.
pub struct Random(pub u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        self.0 >> 40
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.next() as usize % end
    }

    pub fn one_in(&mut self, chances: usize) -> bool {
        self.below(chances) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// From -1 to 1, and exact in `f32`.
    pub fn value(&mut self) -> f64 {
        self.next() as f64 / f64::from(1 << 23) - 1.0
    }

    /// Half the time row-major; else permuted, and perhaps with gaps, reversed or, for an input, broadcast.
    pub fn layout(&mut self, shape: &[usize], is_input: bool) -> Layout {
        let mut layout = Layout::contiguous(shape);
        if self.one_in(2) {
            return layout;
        }
        let mut order: Vec<usize> = (0..shape.len()).rev().collect();
        for at in usize::from(self.one_in(2))..order.len() {
            let other = at + self.below(order.len() - at);
            order.swap(at, other);
        }
        let mut step = if self.one_in(6) { 2 } else { 1 };
        for dim in order {
            layout.strides[dim] = if is_input && self.one_in(10) { 0 } else { step };
            if self.one_in(8) {
                layout.offset += layout.strides[dim] * shape[dim].saturating_sub(1) as isize;
                layout.strides[dim] *= -1;
            }
            step = step * shape[dim].max(1) as isize + self.pick(&[0, 0, 3]);
        }
        layout
    }

    pub fn input<T: Number>(&mut self, shape: &[usize]) -> Array<T> {
        let layout = self.layout(shape, true);
        Array::new(layout, || self.value())
    }

    pub fn output<T: Number>(&mut self, shape: &[usize]) -> Array<T> {
        Array::new(self.layout(shape, false), || f64::NAN)
    }
}

/// Its gaps hold NaN, which shows a kernel that reads or writes them.
#[derive(Clone)]
pub struct Array<T> {
    storage: Vec<T>,
    pub layout: Layout,
}

impl<T: Number> Array<T> {
    /// Takes the elements from `value`, in row-major order.
    pub fn new(layout: Layout, mut value: impl FnMut() -> f64) -> Self {
        let mut array = Self { storage: vec![T::of(f64::NAN); layout.span().end as usize], layout };
        for position in array.positions() {
            array.storage[position] = T::of(value());
        }
        array
    }

    fn positions(&self) -> Vec<usize> {
        let dims = self.layout.shape.iter().zip(&self.layout.strides);
        dims.fold(vec![self.layout.offset as usize], |outer, (&size, &stride)| {
            let along = |start: usize| (0..size as isize).map(move |index| start.wrapping_add_signed(index * stride));
            outer.into_iter().flat_map(along).collect()
        })
    }

    /// The elements in row-major order.
    pub fn elements(&self) -> Vec<T> {
        self.positions().into_iter().map(|position| self.storage[position]).collect()
    }

    pub fn values(&self) -> Vec<f64> {
        self.elements().into_iter().map(T::to_f64).collect()
    }

    /// Replaces each element by `change` of its row-major index and its value.
    pub fn change(&mut self, mut change: impl FnMut(usize, f64) -> f64) {
        for (index, position) in self.positions().into_iter().enumerate() {
            self.storage[position] = T::of(change(index, self.storage[position].to_f64()));
        }
    }

    pub fn view(&self) -> Strided<'_> {
        Strided::of(&self.storage, &self.layout)
    }

    pub fn view_mut(&mut self) -> Strided<'_> {
        Strided::of_mut(&mut self.storage, &self.layout)
    }

    fn bits(&self) -> Vec<u64> {
        self.storage.iter().map(|element| element.to_f64().to_bits()).collect()
    }

    /// Checks the elements to within a few roundings of numbers as large as `magnitude`, and that the gaps are intact.
    pub fn assert_close(&self, expected: &[f64], magnitude: f64, case: impl Debug) {
        let epsilon = if size_of::<T>() == 4 { f32::EPSILON.into() } else { f64::EPSILON };
        let values = self.values();
        assert_eq!(values.len(), expected.len(), "{case:?}");
        for (index, (&got, &want)) in values.iter().zip(expected).enumerate() {
            let is_close = got == want || (got - want).abs() <= 16.0 * epsilon * (magnitude + want.abs());
            assert!(is_close || (got.is_nan() && want.is_nan()), "{case:?}: element {index} is {got}, not {want}");
        }
        let mut gaps = self.clone();
        gaps.change(|_, _| f64::NAN);
        assert!(gaps.storage.iter().all(|element| element.is_nan()), "{case:?}: a gap was written");
    }
}

/// Runs `kernel` on copies of `outputs` with 1, 2, 3 and 5 threads, checks that the bits agree, and returns one result.
pub fn on_any_threads<T: Number, const N: usize>(
    outputs: [Array<T>; N],
    kernel: impl Fn(&[Strided<'_>; N]),
) -> [Array<T>; N] {
    static THREAD_COUNT: Mutex<()> = Mutex::new(());
    let _ours = THREAD_COUNT.lock().unwrap_or_else(PoisonError::into_inner);
    let [first, rest @ ..] = [1, 2, 3, 5].map(|threads| {
        parallel::set_num_threads(threads).unwrap();
        let mut outputs = outputs.clone();
        kernel(&outputs.each_mut().map(Array::view_mut));
        outputs
    });
    for (other, first) in rest.iter().flat_map(|other| other.iter().zip(&first)) {
        assert!(other.bits() == first.bits(), "the bits of {:?} depend on the thread count", first.layout);
    }
    first
}
