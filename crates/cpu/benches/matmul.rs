//! Times `f32` matrix products against faer: `cargo bench -p rushlight-cpu --features faer --bench matmul`.
//!
//! Prints `m k n layout ours faer` for each shape, tab-separated and in GFLOP/s. A `T` in the layout marks a transposed
//! operand. Arguments such as `64x784x256xNT` replace the shapes.

use std::hint::black_box;
use std::time::{Duration, Instant};

use faer::{Accum, MatMut, MatRef, Par};
use rushlight_base::Layout;
use rushlight_cpu::alloc::Buffer;
use rushlight_cpu::{Strided, matmul, parallel};

/// How many times the two libraries take turns.
const ROUNDS: usize = 5;
const TURN: Duration = Duration::from_millis(12);
/// Long enough for one library's idle threads to stop spinning before the other is timed.
const REST: Duration = Duration::from_millis(3);

type Case = ([usize; 3], String);

fn default_cases() -> Vec<Case> {
    let mut cases = Vec::new();
    let mut add =
        |sizes: [usize; 3], layouts: &[&str]| cases.extend(layouts.iter().map(|&layout| (sizes, layout.into())));
    for side in [64, 128, 256, 512, 1024, 2048] {
        add([side; 3], &["NN", "NT", "TN", "TT"]);
    }
    for long in [1024, 4096] {
        for thin in [1, 4, 16, 64] {
            add([thin, long, long], &["NN", "NT"]);
            add([long, long, thin], &["NN", "TN"]);
            add([long, thin, long], &["NN"]);
        }
    }
    add([1, 4096, 1], &["NN"]);
    add([1, 1 << 20, 1], &["NN"]);
    // Linear layers, with the gradients of their inputs and weights.
    for [rows, inputs, outputs] in
        [[32, 8, 64], [32, 64, 4], [16, 96, 256], [64, 784, 256], [1024, 256, 1024], [2048, 128, 128]]
    {
        add([rows, inputs, outputs], &["NT"]);
        add([rows, outputs, inputs], &["NN"]);
        add([outputs, rows, inputs], &["TN"]);
    }
    cases
}

fn parse(argument: &str) -> Option<Case> {
    let [m, k, n, layout @ ("NN" | "NT" | "TN" | "TT")] = argument.split('x').collect::<Vec<_>>()[..] else {
        return None;
    };
    Some(([m.parse().ok()?, k.parse().ok()?, n.parse().ok()?], layout.into()))
}

struct Operand {
    values: Buffer<f32>,
    layout: Layout,
}

impl Operand {
    fn new(shape: [usize; 2], is_transposed: bool) -> Self {
        let mut values = Buffer::new(shape[0] * shape[1]).unwrap();
        values.iter_mut().enumerate().for_each(|(index, value)| *value = (index * 37 % 101) as f32 / 50.3 - 1.0);
        Self { values, layout: Layout::dense(shape.into(), if is_transposed { [0, 1] } else { [1, 0] }) }
    }

    fn ours(&self) -> Strided<'_> {
        Strided::of(&self.values, &self.layout)
    }

    fn faer(&self) -> MatRef<'_, f32> {
        let view =
            if self.layout.is_contiguous() { MatRef::from_row_major_slice } else { MatRef::from_column_major_slice };
        view(&self.values, self.layout.shape[0], self.layout.shape[1])
    }
}

/// Adds to `samples` the seconds per call, over batches of `calls` calls.
fn take_turn(samples: &mut Vec<f64>, calls: usize, mut run: impl FnMut()) {
    std::thread::sleep(REST);
    let turn = Instant::now();
    while turn.elapsed() < TURN {
        let start = Instant::now();
        (0..calls).for_each(|_| run());
        samples.push(start.elapsed().as_secs_f64() / calls as f64);
    }
}

fn main() {
    let arguments = std::env::args().skip(1).filter(|argument| !argument.starts_with("--"));
    let cases: Vec<_> = arguments.map(|argument| parse(&argument).expect("a shape such as 64x784x256xNT")).collect();
    for ([m, k, n], layout) in if cases.is_empty() { default_cases() } else { cases } {
        let (a, b) = (Operand::new([m, k], layout.starts_with('T')), Operand::new([k, n], layout.ends_with('T')));
        let mut out = Operand::new([m, n], false);
        let calls = ((1 << 21) / (m * k * n)).clamp(1, 100);
        let mut samples = [const { Vec::new() }; 3];
        for _ in 0..ROUNDS {
            let (ours, left, right) = (Strided::of_mut(&mut out.values, &out.layout), a.ours(), b.ours());
            take_turn(&mut samples[0], calls, || matmul::matmul(black_box(&ours), &left, &right, None).unwrap());
            // faer's caller chooses whether to use threads, so it is given the better of the two.
            for (samples, threads) in samples[1..].iter_mut().zip([Par::Seq, Par::rayon(parallel::get_num_threads())]) {
                take_turn(samples, calls, || {
                    let out = MatMut::from_row_major_slice_mut(&mut out.values, m, n);
                    faer::linalg::matmul::matmul(black_box(out), Accum::Replace, a.faer(), b.faer(), 1.0, threads);
                });
            }
        }
        let [ours, serial, threaded] = samples.map(|mut samples| {
            samples.sort_by(f64::total_cmp);
            2e-9 * (m * k * n) as f64 / samples[samples.len() / 10]
        });
        println!("{m}\t{k}\t{n}\t{layout}\t{ours:.2}\t{:.2}", serial.max(threaded));
    }
}
