// What the kept artifacts are compiled from. It has a packed weight and states.
// Tests compute its results themselves, so it must not change.
!x = tensor<4x32xf32>
!mix = tensor<32x32xf32>
!gain = tensor<32xf32>
!count = tensor<i64>

func.func @step(%x: !x {net.name = "x"})
    -> (!x {net.name = "y"}, !gain {net.updates = "gain"}, !count {net.updates = "steps"}) {
  %mix = net.weight "mix" : !mix
  %gain = net.state "gain" starts dense<1.0> : !gain
  %steps = net.state "steps" starts dense<0> : !count
  %z = net.linear %x, %mix : (!x, !mix) -> !x
  %y = net.mul %z, %gain : (!x, !gain) -> !x
  %slope = net.gradient %y wrt %gain : (!x, !gain) -> !gain
  %next = net.sub %gain, %slope : (!gain, !gain) -> !gain
  %one = net.constant dense<1> : !count
  %later = net.add %steps, %one : (!count, !count) -> !count
  return %y, %next, %later : !x, !gain, !count
}
