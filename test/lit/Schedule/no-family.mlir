// RUN: ferrule-opt %s --tile-schedule --verify-diagnostics

!x = tensor<32768x16xf32>
func.func @too_many_rows(%x: !x, %w: tensor<16x16xf32>) -> !x {
  // expected-error @below {{no kernel family can run this fusion}}
  // expected-note @below {{tensor: the row op's rows are not the product's}}
  // expected-note @below {{stream: no schedule fits}}
  // expected-note @below {{gemv: it is for one contraction alone}}
  // expected-note @below {{generic: it is for one anchor at most}}
  // expected-note @below {{chain: it is for two contractions alone}}
  // expected-note @below {{attention: it is for an attention}}
  // expected-note @below {{handwritten: only a schedule can name one}}
  %y = net.fusion %x, %w : (!x, tensor<16x16xf32>) -> !x {
  ^bb0(%a: !x, %b: tensor<16x16xf32>):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [16] : (!x, tensor<16x16xf32>) -> !x
    %1 = net.softmax %0 axes [0] : (!x) -> !x
    net.yield %1 : !x
  }
  return %y : !x
}
