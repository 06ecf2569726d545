// RUN: ferrule-opt %s --net-generalize --net-simplify --net-form-attention | FileCheck %s

!x = tensor<2x200x16xf32>
!s = tensor<2x200x200xf32>
!seen = tensor<200x200xi1>

// The mask moves into the region, and reductions of it give the spans.
// CHECK-LABEL: @causal(
// CHECK-COUNT-4: net.reduce
// CHECK: net.attention %arg0, %arg1, %arg2{{.*}} spans {{.*}} tensor<4x4xi32>)
// CHECK: net.iota
// CHECK: %[[SEEN:.*]] = net.compare
// CHECK: net.yield %{{.*}}, %[[SEEN]]
// CHECK-NOT: net.contract
func.func @causal(%q: !x, %k: !x, %v: !x) -> !x {
  %0 = net.matmul %q, %k transpose_rhs : (!x, !x) -> !s
  %query = net.iota axis 0 : tensor<200x1xi32>
  %key = net.iota axis 0 : tensor<200xi32>
  %seen = net.compare le %key, %query : (tensor<200xi32>, tensor<200x1xi32>) -> !seen
  %never = net.constant dense<0xFF800000> : tensor<f32>
  %1 = net.select %seen, %0, %never : (!seen, !s, tensor<f32>) -> !s
  %2 = net.softmax %1 axes [2] : (!s) -> !s
  %3 = net.matmul %2, %v : (!s, !x) -> !x
  return %3 : !x
}

// A finite number hides nothing: a row of it alone still gives a mean.
// CHECK-LABEL: @finite(
// CHECK-NOT: net.reduce
// CHECK: net.attention
// CHECK: %[[SCORES:.*]] = net.select
// CHECK: net.yield %[[SCORES]] :
func.func @finite(%q: !x, %k: !x, %v: !x, %seen: !seen) -> !x {
  %0 = net.matmul %q, %k transpose_rhs : (!x, !x) -> !s
  %low = net.constant dense<-1.0e9> : tensor<f32>
  %1 = net.select %seen, %0, %low : (!seen, !s, tensor<f32>) -> !s
  %2 = net.softmax %1 axes [2] : (!s) -> !s
  %3 = net.matmul %2, %v : (!s, !x) -> !x
  return %3 : !x
}

// CHECK-LABEL: @scores_are_read(
// CHECK-NOT: net.attention
func.func @scores_are_read(%q: !x, %k: !x, %v: !x) -> (!x, !s) {
  %0 = net.matmul %q, %k transpose_rhs : (!x, !x) -> !s
  %1 = net.softmax %0 axes [2] : (!s) -> !s
  %2 = net.matmul %1, %v : (!s, !x) -> !x
  return %2, %0 : !x, !s
}

// CHECK-LABEL: @mask_that_hides_nothing(
// CHECK-NOT: net.reduce
// CHECK: net.attention
// CHECK-NEXT: ^bb0(%[[SCORES:.*]]: {{.*}}):
// CHECK-NEXT: net.yield %[[SCORES]] :
func.func @mask_that_hides_nothing(%q: !x, %k: !x, %v: !x) -> !x {
  %0 = net.matmul %q, %k transpose_rhs : (!x, !x) -> !s
  %seen = net.constant dense<true> : !seen
  %zero = net.constant dense<0.0> : tensor<f32>
  %never = net.constant dense<0xFF800000> : tensor<f32>
  %bias = net.select %seen, %zero, %never : (!seen, tensor<f32>, tensor<f32>) -> tensor<200x200xf32>
  %1 = net.add %0, %bias : (!s, tensor<200x200xf32>) -> !s
  %2 = net.softmax %1 axes [2] : (!s) -> !s
  %3 = net.matmul %2, %v : (!s, !x) -> !x
  return %3 : !x
}

// A constant bias is read with its keys adjacent, and no score is divided.
// CHECK-LABEL: @bias_with_its_heads_last(
// CHECK: %[[BIAS:.*]] = net.transpose
// CHECK: net.attention {{.*}}, %[[BIAS]] :
// CHECK-NOT: net.{{transpose|div}}
// CHECK: net.yield
func.func @bias_with_its_heads_last(%q: !x, %k: !x, %v: !x) -> !x {
  %0 = net.matmul %q, %k transpose_rhs : (!x, !x) -> !s
  %three = net.constant dense<3.0> : tensor<f32>
  %1 = net.div %0, %three : (!s, tensor<f32>) -> !s
  %table = net.weight "table" : tensor<200x200x2xf32>
  %bias = net.transpose %table order [2, 0, 1] : (tensor<200x200x2xf32>) -> !s
  %2 = net.add %1, %bias : (!s, !s) -> !s
  %3 = net.softmax %2 axes [2] : (!s) -> !s
  %4 = net.matmul %3, %v : (!s, !x) -> !x
  return %4 : !x
}
