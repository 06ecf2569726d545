// RUN: ferrule-opt %s --verify-roundtrip --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @unary(
func.func @unary(%x: tensor<8xbf16>) {
  // CHECK: net.relu %arg0 : tensor<8xbf16>
  %0 = net.relu %x : tensor<8xbf16>
  // CHECK: net.sigmoid %arg0 : tensor<8xbf16>
  %1 = net.sigmoid %x : tensor<8xbf16>
  // CHECK: net.tanh %arg0 : tensor<8xbf16>
  %2 = net.tanh %x : tensor<8xbf16>
  // CHECK: net.softplus %arg0 : tensor<8xbf16>
  %3 = net.softplus %x : tensor<8xbf16>
  // CHECK: net.mish %arg0 : tensor<8xbf16>
  %4 = net.mish %x : tensor<8xbf16>
  // CHECK: net.silu %arg0 : tensor<8xbf16>
  %5 = net.silu %x : tensor<8xbf16>
  // CHECK: net.gelu %arg0 : tensor<8xbf16>
  %6 = net.gelu %x : tensor<8xbf16>
  // CHECK: net.gelu_tanh %arg0 : tensor<8xbf16>
  %7 = net.gelu_tanh %x : tensor<8xbf16>
  // CHECK: net.hardsigmoid %arg0 : tensor<8xbf16>
  %8 = net.hardsigmoid %x : tensor<8xbf16>
  // CHECK: net.hardswish %arg0 : tensor<8xbf16>
  %9 = net.hardswish %x : tensor<8xbf16>
  // CHECK: net.leaky_relu %arg0 : tensor<8xbf16>
  %10 = net.leaky_relu %x : tensor<8xbf16>
  // CHECK: net.elu %arg0 : tensor<8xbf16>
  %11 = net.elu %x : tensor<8xbf16>
  // CHECK: net.clamp %arg0 : tensor<8xbf16>
  %12 = net.clamp %x : tensor<8xbf16>
  // CHECK: net.neg %arg0 : tensor<8xbf16>
  %13 = net.neg %x : tensor<8xbf16>
  // CHECK: net.abs %arg0 : tensor<8xbf16>
  %14 = net.abs %x : tensor<8xbf16>
  // CHECK: net.sign %arg0 : tensor<8xbf16>
  %15 = net.sign %x : tensor<8xbf16>
  // CHECK: net.floor %arg0 : tensor<8xbf16>
  %16 = net.floor %x : tensor<8xbf16>
  // CHECK: net.ceil %arg0 : tensor<8xbf16>
  %17 = net.ceil %x : tensor<8xbf16>
  // CHECK: net.round %arg0 : tensor<8xbf16>
  %18 = net.round %x : tensor<8xbf16>
  // CHECK: net.reciprocal %arg0 : tensor<8xbf16>
  %19 = net.reciprocal %x : tensor<8xbf16>
  // CHECK: net.sqrt %arg0 : tensor<8xbf16>
  %20 = net.sqrt %x : tensor<8xbf16>
  // CHECK: net.rsqrt %arg0 : tensor<8xbf16>
  %21 = net.rsqrt %x : tensor<8xbf16>
  // CHECK: net.exp %arg0 : tensor<8xbf16>
  %22 = net.exp %x : tensor<8xbf16>
  // CHECK: net.expm1 %arg0 : tensor<8xbf16>
  %23 = net.expm1 %x : tensor<8xbf16>
  // CHECK: net.log %arg0 : tensor<8xbf16>
  %24 = net.log %x : tensor<8xbf16>
  // CHECK: net.log1p %arg0 : tensor<8xbf16>
  %25 = net.log1p %x : tensor<8xbf16>
  // CHECK: net.sin %arg0 : tensor<8xbf16>
  %26 = net.sin %x : tensor<8xbf16>
  // CHECK: net.cos %arg0 : tensor<8xbf16>
  %27 = net.cos %x : tensor<8xbf16>
  // CHECK: net.tan %arg0 : tensor<8xbf16>
  %28 = net.tan %x : tensor<8xbf16>
  // CHECK: net.erf %arg0 : tensor<8xbf16>
  %29 = net.erf %x : tensor<8xbf16>
  return
}

// CHECK-LABEL: @options(
func.func @options(%x: tensor<8xf16>) {
  // CHECK: net.leaky_relu %arg0 slope 2.500000e-01 :
  %0 = net.leaky_relu %x slope 0.25 : tensor<8xf16>
  // CHECK: net.elu %arg0 alpha 5.000000e-01 :
  %1 = net.elu %x alpha 0.5 : tensor<8xf16>
  // CHECK: net.clamp %arg0 min 0.000000e+00 max 6.000000e+00 :
  %2 = net.clamp %x max 6.0 min 0.0 : tensor<8xf16>
  // CHECK: net.clamp %arg0 max 6.000000e+00 :
  %3 = net.clamp %x max 6.0 : tensor<8xf16>
  return
}

// CHECK-LABEL: @broadcasting(
func.func @broadcasting(%a: tensor<2x1xf32>, %b: tensor<8xf32>) {
  // CHECK: net.add %arg0, %arg1 : (tensor<2x1xf32>, tensor<8xf32>) -> tensor<2x8xf32>
  %0 = net.add %a, %b : (tensor<2x1xf32>, tensor<8xf32>) -> tensor<2x8xf32>
  // CHECK: net.sub %arg0, %arg1 : (tensor<2x1xf32>, tensor<8xf32>) -> tensor<2x8xf32>
  %1 = net.sub %a, %b : (tensor<2x1xf32>, tensor<8xf32>) -> tensor<2x8xf32>
  // CHECK: net.mul %arg0, %arg1 : (tensor<2x1xf32>, tensor<8xf32>) -> tensor<2x8xf32>
  %2 = net.mul %a, %b : (tensor<2x1xf32>, tensor<8xf32>) -> tensor<2x8xf32>
  // CHECK: net.div %arg0, %arg1 : (tensor<2x1xf32>, tensor<8xf32>) -> tensor<2x8xf32>
  %3 = net.div %a, %b : (tensor<2x1xf32>, tensor<8xf32>) -> tensor<2x8xf32>
  // CHECK: net.pow %arg0, %arg1 : (tensor<2x1xf32>, tensor<8xf32>) -> tensor<2x8xf32>
  %4 = net.pow %a, %b : (tensor<2x1xf32>, tensor<8xf32>) -> tensor<2x8xf32>
  // CHECK: net.max %arg0, %arg1 : (tensor<2x1xf32>, tensor<8xf32>) -> tensor<2x8xf32>
  %5 = net.max %a, %b : (tensor<2x1xf32>, tensor<8xf32>) -> tensor<2x8xf32>
  // CHECK: net.min %arg0, %arg1 : (tensor<2x1xf32>, tensor<8xf32>) -> tensor<2x8xf32>
  %6 = net.min %a, %b : (tensor<2x1xf32>, tensor<8xf32>) -> tensor<2x8xf32>
  return
}

// CHECK-LABEL: @conditions(
func.func @conditions(%a: tensor<8xf32>, %b: tensor<f32>, %c: tensor<8xi1>) {
  // CHECK: net.compare eq %arg0, %arg1 :
  %0 = net.compare eq %a, %b : (tensor<8xf32>, tensor<f32>) -> tensor<8xi1>
  // CHECK: net.compare ne %arg0, %arg1 :
  %1 = net.compare ne %a, %b : (tensor<8xf32>, tensor<f32>) -> tensor<8xi1>
  // CHECK: net.compare lt %arg0, %arg1 :
  %2 = net.compare lt %a, %b : (tensor<8xf32>, tensor<f32>) -> tensor<8xi1>
  // CHECK: net.compare le %arg0, %arg1 :
  %3 = net.compare le %a, %b : (tensor<8xf32>, tensor<f32>) -> tensor<8xi1>
  // CHECK: net.compare gt %arg0, %arg1 :
  %4 = net.compare gt %a, %b : (tensor<8xf32>, tensor<f32>) -> tensor<8xi1>
  // CHECK: net.compare ge %arg0, %arg1 :
  %5 = net.compare ge %a, %b : (tensor<8xf32>, tensor<f32>) -> tensor<8xi1>
  // CHECK: net.and %arg2, %arg2 :
  %6 = net.and %c, %c : (tensor<8xi1>, tensor<8xi1>) -> tensor<8xi1>
  // CHECK: net.or %arg2, %arg2 :
  %7 = net.or %c, %c : (tensor<8xi1>, tensor<8xi1>) -> tensor<8xi1>
  // CHECK: net.xor %arg2, %arg2 :
  %8 = net.xor %c, %c : (tensor<8xi1>, tensor<8xi1>) -> tensor<8xi1>
  // CHECK: net.select %arg2, %arg0, %arg1 :
  %9 = net.select %c, %a, %b : (tensor<8xi1>, tensor<8xf32>, tensor<f32>) -> tensor<8xf32>
  // CHECK: net.cast %arg2 : (tensor<8xi1>) -> tensor<8xf16>
  %10 = net.cast %c : (tensor<8xi1>) -> tensor<8xf16>
  // CHECK: net.cast %{{.*}} relaxed : (tensor<8xf16>) -> tensor<8xbf16>
  %relaxed = net.cast %10 relaxed : (tensor<8xf16>) -> tensor<8xbf16>
  return
}
