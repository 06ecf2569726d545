// RUN: ferrule compile %s --random-weights --precision f16 -o %t.ferrule
// RUN: ferrule inspect %t.ferrule | FileCheck %s
// RUN: ferrule run %t.ferrule --device sim --dim b=0 | FileCheck %s --check-prefix=EMPTY
// RUN: ferrule run %t.ferrule --device sim --dim b=3 --dim n=7 --check
// RUN: ferrule run %t.ferrule --device sim --dim b=3 --dim n=70 --check
// RUN: ferrule-opt %s --net-keep-variant=sizes=b=1,n=5 | FileCheck %s --check-prefix=KEPT

// Each variant's kernel reads the one packed copy of the weights.
// CHECK: bytes of weights 524288, prepared 262144,
// CHECK: variant of 0 launches: b == 0
// CHECK-NEXT: variant of {{.*}}: b >= 1 and b * n <= 181
// CHECK-NEXT: variant of {{.*}}: b >= 1 and b * n <= 1448
// CHECK-NEXT: variant of {{.*}}: b >= 1{{$}}
// CHECK-NEXT: inputs:

// EMPTY: y (0x64x512xf32)
// KEPT: net.when = [{{.*}}"b * n <= 181"]
func.func @main(%x: tensor<2x64x256xf32> {net.name = "x", net.dims = ["b", "n", ""]})
    -> (tensor<2x64x512xf32> {net.name = "y"}) attributes {net.ranges = {b = [0, 16], n = [1, 512]}} {
  %w = net.weight "w" : tensor<512x256xf32>
  %y = net.linear %x, %w : (tensor<2x64x256xf32>, tensor<512x256xf32>) -> tensor<2x64x512xf32>
  return %y : tensor<2x64x512xf32>
}
