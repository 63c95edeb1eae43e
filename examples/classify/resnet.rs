//! ResNet-18 (He et al., 2015), and a step of its training.
//!
//! The path of each tensor in these records is its key in the model.safetensors of timm.

eingraph::graph! {
    use eingraph::nn::{self, BatchNorm, Conv2d, Linear};
    use eingraph::optim::{self, Adam};

    pub struct Block<I, O> {
        conv1: Conv2d<f32, I, O, 3, Bias = false>,
        bn1: BatchNorm<f32, O>,
        conv2: Conv2d<f32, O, O, 3, Bias = false>,
        bn2: BatchNorm<f32, O>,
    }

    /// Two blocks, of which the first halves the image and doubles its channels.
    pub struct Stage<C> {
        #[name = "0"] first: Block<C, 2 * C>,
        #[name = "0.downsample.0"] conv: Conv2d<f32, C, 2 * C, 1, Bias = false>,
        #[name = "0.downsample.1"] bn: BatchNorm<f32, 2 * C>,
        #[name = "1"] second: Block<2 * C, 2 * C>,
    }

    pub struct Backbone {
        conv1: Conv2d<f32, 3, 64, 7, Bias = false>,
        bn1: BatchNorm<f32, 64>,
        layer1: [Block<64, 64>; 2],
        layer2: Stage<64>,
        layer3: Stage<128>,
        layer4: Stage<256>,
    }

    pub struct ResNet<Classes> { #[name = ""] backbone: Backbone, fc: Linear<f32, 512, Classes> }

    // Each function also gives its weights back, since `training` moves the statistics of the batch norms.

    fn block<B, I, O, H, W>(x: f32[B, I, H, W], p: Block<I, O>, training: bool[], stride: usize = 1)
        -> (f32[B, O, (H - 1) / stride + 1, (W - 1) / stride + 1], Block<I, O>)
    {
        let (x, bn1) = nn::batch_norm(nn::conv2d(x, p.conv1, stride, padding = 1), p.bn1, training);
        let (x, bn2) = nn::batch_norm(nn::conv2d(relu(x), p.conv2, padding = 1), p.bn2, training);
        (x, Block { bn1, bn2, ..p })
    }

    fn residual<B, C, H, W>(x: f32[B, C, H, W], p: Block<C, C>, training: bool[]) -> (f32[B, C, H, W], Block<C, C>) {
        let (change, p) = block(x, p, training);
        (relu(x + change), p)
    }

    fn stage<B, C, H, W>(x: f32[B, C, H, W], p: Stage<C>, training: bool[])
        -> (f32[B, 2 * C, (H + 1) / 2, (W + 1) / 2], Stage<C>)
    {
        let (change, first) = block(x, p.first, training, stride = 2);
        let (x, bn) = nn::batch_norm(nn::conv2d(x, p.conv, stride = 2), p.bn, training);
        let (x, second) = residual(relu(x + change), p.second, training);
        (x, Stage { first, bn, second, ..p })
    }

    fn resnet<B, H, W, Classes>(x: f32[B, 3, H, W], net: ResNet<Classes>, training: bool[])
        -> (f32[B, Classes], ResNet<Classes>)
    {
        let p = net.backbone;
        let (x, bn1) = nn::batch_norm(nn::conv2d(x, p.conv1, stride = 2, padding = 3), p.bn1, training);
        let x = nn::max_pool2d(relu(x), 3, stride = 2, padding = 1);
        let (x, first) = residual(x, p.layer1[0], training);
        let (x, second) = residual(x, p.layer1[1], training);
        let (x, layer2) = stage(x, p.layer2, training);
        let (x, layer3) = stage(x, p.layer3, training);
        let (x, layer4) = stage(x, p.layer4, training);
        let features[b, c] = mean[i, j](x[b, c, i, j]);
        let backbone = Backbone { bn1, layer1: [first, second], layer2, layer3, layer4, ..p };
        (nn::linear(features, net.fc), ResNet { backbone, ..net })
    }

    pub graph Classifier<B, H, W> {
        dim Classes;
        input images: f32[B, 3, H, W];
        var net: ResNet<Classes>;

        let (logits, _) = resnet(images, net, training = false);
        pub let chances = nn::softmax(logits);
    }

    pub graph Tuning<B, H, W> {
        dim Classes;
        input images: f32[B, 3, H, W];
        input labels: i64[B];
        var seed: i64[];
        var steps: i64[];
        var peak_rate: f64[];
        var net: ResNet<Classes> = init(seed);
        var state: Adam<ResNet<Classes>> = zeros();

        let (logits, moved) = resnet(images, net, training = true);
        pub let loss = nn::cross_entropy(logits, labels);

        // The new head has the most to learn. Biases and norms don't decay.
        let rate = peak_rate * optim::warmup_cosine(state.step + 1, steps / 10, steps + 1);
        let lr = rate * if named(net, "fc") { 10 } else { 1 };
        let weight_decay = if rank(net) > 1 { 0.01 } else { 0 };
        pub let step = assign((net, state), optim::adamw(moved, grad(loss, net), state, lr, weight_decay = weight_decay));
        /// Moves only the running statistics.
        pub let observe = assign(net, moved);

        let (held_out, _) = resnet(images, net, training = false);
        pub let right = sum[b]((argmax[c](held_out[b, c]) == labels[b]) as i64);
    }
}
