//! Trains a convolutional network on Fashion-MNIST.
//!
//! `cargo run --release --example cnn -- --data /usr/share/datasets/fashion-mnist`

use std::error::Error;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use flate2::read::MultiGzDecoder;
use indicatif::{ProgressBar, ProgressIterator};
use rushlight::prelude::*;

const BATCH: usize = 128;
const PEAK_LR: f64 = 3e-3;

/// Trains a convolutional network on Fashion-MNIST.
#[derive(Parser)]
struct Args {
    /// The folder with the four gzipped IDX files; Debian's dataset-fashion-mnist installs the default
    #[arg(long, value_name = "FOLDER", default_value = "/usr/share/datasets/fashion-mnist")]
    data: PathBuf,
    /// Passes over the training images
    #[arg(long, default_value_t = 2)]
    epochs: usize,
    /// The seed of all random numbers
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

/// The bytes of an IDX file that follow its `header`, as `shape`.
fn read(path: &Path, header: usize, shape: &[i64]) -> Result<Tensor, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| MultiGzDecoder::new(file).read_to_end(&mut bytes));
    read.map_err(|error| format!("{}: {error}", path.display()))?;
    Tensor::try_from_slice(bytes.get(header..).unwrap_or_default(), shape)
        .map_err(|error| format!("{}: {error}", path.display()))
}

fn load(folder: &Path, part: &str) -> Result<(Tensor, Tensor), String> {
    let images = read(&folder.join(format!("{part}-images-idx3-ubyte.gz")), 16, &[-1, 1, 28, 28])?;
    let labels = read(&folder.join(format!("{part}-labels-idx1-ubyte.gz")), 8, &[images.size(0) as i64])?;
    Ok((images / 255, labels.long()))
}

fn stage(inputs: usize, outputs: usize) -> Sequential {
    let conv = Conv2d::new_with(inputs, outputs, 3, |o| o.padding(1).bias(false));
    Sequential::new().then(conv).then(MaxPool2d::new(2)).then(BatchNorm2d::new(outputs)).then(ReLU)
}

fn run(args: &Args) -> Result<(), Box<dyn Error>> {
    let ((images, labels), (test_images, test_labels)) = (load(&args.data, "train")?, load(&args.data, "t10k")?);
    manual_seed(args.seed);
    let model = Sequential::new()
        .then(stage(1, 32))
        .then(stage(32, 64))
        .then(Flatten::default())
        .then(Linear::new(64 * 7 * 7, 128))
        .then(BatchNorm1d::new(128))
        .then(ReLU)
        .then(Dropout::new(0.2))
        .then(Linear::new(128, 10));
    let mut optimizer = AdamW::new(model.parameters(), PEAK_LR);

    let batches = labels.numel() / BATCH;
    for epoch in 0..args.epochs {
        model.train();
        let order = Tensor::randperm(labels.numel());
        for batch in (0..batches).progress_with(ProgressBar::new(batches as u64)) {
            optimizer.set_lr(PEAK_LR * (1.0 - (epoch * batches + batch) as f64 / (args.epochs * batches) as f64));
            let chosen = order.narrow(0, batch * BATCH, BATCH);
            optimizer.zero_grad();
            model.call(&images.get(&chosen)).cross_entropy(&labels.get(&chosen)).backward();
            optimizer.step();
        }
        model.eval();
        let logits: Vec<_> = no_grad(|| test_images.split(BATCH, 0).iter().map(|some| model.call(some)).collect());
        let accuracy = Tensor::cat(&logits, 0).argmax_with(|o| o.dim(1)).eq(&test_labels).float().mean();
        println!("epoch {}: test accuracy {:.1}%", epoch + 1, 100.0 * accuracy.item::<f32>());
    }
    Ok(())
}

fn main() -> ExitCode {
    run(&Args::parse()).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
