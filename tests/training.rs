//! Whole training runs. There is one test, since it relies on the global seed, thread count and memory statistics.

use rushlight::cpu::memory_stats;
use rushlight::prelude::*;

/// The weights after training, and the memory in use after each step.
fn train(threads: usize) -> (Vec<Vec<f32>>, Vec<usize>) {
    rushlight::set_num_threads(threads).unwrap();
    manual_seed(5);
    let model = Sequential::new()
        .then(Conv2d::new_with(3, 16, 3, |o| o.padding(1)))
        .then(BatchNorm2d::new(16))
        .then(GELU::default())
        .then(MaxPool2d::new(2))
        .then(Flatten::default())
        .then(LayerNorm::new(16 * 64))
        .then(Dropout::new(0.1))
        .then(Linear::new(16 * 64, 10));
    let mut optimizer = AdamW::new(model.parameters(), 1e-3);
    let (images, labels) = (Tensor::randn([96, 3, 16, 16]), Tensor::randint(0, 10, 96));
    let (mut losses, mut allocated) = (Vec::new(), Vec::new());
    for _ in 0..20 {
        optimizer.zero_grad();
        let loss = model.call(&images).cross_entropy(&labels);
        loss.backward();
        nn::utils::clip_grad_norm_(&model.parameters(), 1.0);
        optimizer.step();
        losses.push(loss.item::<f32>());
        allocated.push(memory_stats().allocated);
    }
    assert!(losses[19] < losses[0] / 4.0, "{losses:?}");
    (model.state_dict().values().map(Tensor::to_vec).collect(), allocated)
}

#[test]
fn training_gives_the_same_bits_on_any_number_of_threads_and_leaks_nothing() {
    let (weights, allocated) = train(1);
    assert!(allocated.iter().all(|&bytes| bytes == allocated[0]), "{allocated:?}");
    for threads in [2, 3, 7] {
        assert!(train(threads).0 == weights, "{threads} threads");
    }
    assert_eq!(memory_stats().allocated, 0);
    rushlight::cpu::empty_cache();
    assert_eq!(memory_stats().reserved, 0);
}
