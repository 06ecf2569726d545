// One training step of an MLP at batch 640: four linear layers with ReLU and
// dropout between them, the mean squared error, its gradients, and SGD.
//
//   ferrule run examples/mlp_train.mlir --steps 10
!x = tensor<640x4096xf32>
!h1 = tensor<640x2048xf32>
!h2 = tensor<640x1024xf32>
!h3 = tensor<640x512xf32>
!y = tensor<640x256xf32>
!w1 = tensor<2048x4096xf32>
!w2 = tensor<1024x2048xf32>
!w3 = tensor<512x1024xf32>
!w4 = tensor<256x512xf32>
!b1 = tensor<2048xf32>
!b2 = tensor<1024xf32>
!b3 = tensor<512xf32>
!b4 = tensor<256xf32>
!scalar = tensor<f32>
!generator = tensor<2xi64>

func.func @mlp_train(%x: !x {net.name = "x"}, %target: !y {net.name = "target"})
    -> (!scalar {net.name = "loss"},
        !w1 {net.updates = "fc1.weight"}, !b1 {net.updates = "fc1.bias"},
        !w2 {net.updates = "fc2.weight"}, !b2 {net.updates = "fc2.bias"},
        !w3 {net.updates = "fc3.weight"}, !b3 {net.updates = "fc3.bias"},
        !w4 {net.updates = "fc4.weight"}, !b4 {net.updates = "fc4.bias"},
        !generator {net.updates = "random"}) {
  %w1 = net.state "fc1.weight" : !w1
  %b1 = net.state "fc1.bias" : !b1
  %w2 = net.state "fc2.weight" : !w2
  %b2 = net.state "fc2.bias" : !b2
  %w3 = net.state "fc3.weight" : !w3
  %b3 = net.state "fc3.bias" : !b3
  %w4 = net.state "fc4.weight" : !w4
  %b4 = net.state "fc4.bias" : !b4
  %lr = net.state "lr" starts dense<0.1> : !scalar
  // The seed, and the number of steps so far.
  %random = net.state "random" starts dense<0> : !generator

  %z1 = net.linear %x, %w1, %b1 : (!x, !w1, !b1) -> !h1 loc("fc1")
  %a1 = net.relu %z1 : !h1 loc("fc1")
  %u1 = net.random %random stream 0 : (!generator) -> !h1 loc("fc1")
  %h1 = net.dropout %a1, %u1 rate 0.2 : (!h1, !h1) -> !h1 loc("fc1")

  %z2 = net.linear %h1, %w2, %b2 : (!h1, !w2, !b2) -> !h2 loc("fc2")
  %a2 = net.relu %z2 : !h2 loc("fc2")
  %u2 = net.random %random stream 1 : (!generator) -> !h2 loc("fc2")
  %h2 = net.dropout %a2, %u2 rate 0.1 : (!h2, !h2) -> !h2 loc("fc2")

  %z3 = net.linear %h2, %w3, %b3 : (!h2, !w3, !b3) -> !h3 loc("fc3")
  %a3 = net.relu %z3 : !h3 loc("fc3")
  %u3 = net.random %random stream 2 : (!generator) -> !h3 loc("fc3")
  %h3 = net.dropout %a3, %u3 rate 0.1 : (!h3, !h3) -> !h3 loc("fc3")

  %y = net.linear %h3, %w4, %b4 : (!h3, !w4, !b4) -> !y loc("fc4")

  %error = net.sub %y, %target : (!y, !y) -> !y loc("loss")
  %square = net.mul %error, %error : (!y, !y) -> !y loc("loss")
  %loss = net.reduce mean %square axes [0, 1] : (!y) -> !scalar loc("loss")

  %dw1, %db1, %dw2, %db2, %dw3, %db3, %dw4, %db4 =
      net.gradient %loss wrt %w1, %b1, %w2, %b2, %w3, %b3, %w4, %b4
      : (!scalar, !w1, !b1, !w2, !b2, !w3, !b3, !w4, !b4)
      -> (!w1, !b1, !w2, !b2, !w3, !b3, !w4, !b4)

  // Each parameter takes a step of lr times its gradient.
  %step_w1 = net.mul %dw1, %lr : (!w1, !scalar) -> !w1 loc("optimiser")
  %next_w1 = net.sub %w1, %step_w1 : (!w1, !w1) -> !w1 loc("optimiser")
  %step_b1 = net.mul %db1, %lr : (!b1, !scalar) -> !b1 loc("optimiser")
  %next_b1 = net.sub %b1, %step_b1 : (!b1, !b1) -> !b1 loc("optimiser")
  %step_w2 = net.mul %dw2, %lr : (!w2, !scalar) -> !w2 loc("optimiser")
  %next_w2 = net.sub %w2, %step_w2 : (!w2, !w2) -> !w2 loc("optimiser")
  %step_b2 = net.mul %db2, %lr : (!b2, !scalar) -> !b2 loc("optimiser")
  %next_b2 = net.sub %b2, %step_b2 : (!b2, !b2) -> !b2 loc("optimiser")
  %step_w3 = net.mul %dw3, %lr : (!w3, !scalar) -> !w3 loc("optimiser")
  %next_w3 = net.sub %w3, %step_w3 : (!w3, !w3) -> !w3 loc("optimiser")
  %step_b3 = net.mul %db3, %lr : (!b3, !scalar) -> !b3 loc("optimiser")
  %next_b3 = net.sub %b3, %step_b3 : (!b3, !b3) -> !b3 loc("optimiser")
  %step_w4 = net.mul %dw4, %lr : (!w4, !scalar) -> !w4 loc("optimiser")
  %next_w4 = net.sub %w4, %step_w4 : (!w4, !w4) -> !w4 loc("optimiser")
  %step_b4 = net.mul %db4, %lr : (!b4, !scalar) -> !b4 loc("optimiser")
  %next_b4 = net.sub %b4, %step_b4 : (!b4, !b4) -> !b4 loc("optimiser")

  // The next step draws other masks.
  %tick = net.constant dense<[0, 1]> : !generator
  %next_random = net.add %random, %tick
      : (!generator, !generator) -> !generator loc("optimiser")

  return %loss, %next_w1, %next_b1, %next_w2, %next_b2, %next_w3, %next_b3,
      %next_w4, %next_b4, %next_random
      : !scalar, !w1, !b1, !w2, !b2, !w3, !b3, !w4, !b4, !generator
}
