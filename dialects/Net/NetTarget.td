//===- NetTarget.td - The GPU that a module is compiled for ---------------===//

#ifndef FERRULE_NET_TARGET_TD
#define FERRULE_NET_TARGET_TD

include "dialects/Net/NetBase.td"
include "mlir/IR/AttrTypeBase.td"

def Net_GpuParameter
    : AttrParameter<"::ferrule::Gpu", "features, MMA shapes and limits",
                    "const ::ferrule::Gpu &"> {
  let allocator = [{
    $_dst = $_self;
    $_dst.mmaShapes = $_allocator.copyInto(
        ::llvm::ArrayRef($_self.mmaShapes.data(), $_self.mmaShapes.size()));
  }];
}

def Net_Target : AttrDef<Net_Dialect, "Target"> {
  let mnemonic = "target";
  let summary = "What passes may use of a GPU";
  let description = [{
    This is the value of a module's `net.target`. It starts with the name of a
    [target](../commands.md#targets), which decides where the artifact runs. An
    entry that is left out has that target's value, and the name alone may be
    written as a string.

    ```mlir
    module attributes {net.target = #net.target<sm_90,
        features = [programmatic_launch, transaction_barriers],
        mma = [warp<f16, 16, 8, 16>], max_shared_bytes = 65536, max_cluster = 4>} {}
    ```

    | Feature | Allows | Needs |
    |---|---|---|
    | `programmatic_launch` | Programmatic dependent launch (PDL) | Compute capability 9.0 |
    | `elect` | `elect.sync` | 9.0 |
    | `round_to_even_tf32` | `cvt.rn.tf32.f32` | 9.0 |
    | `fp8` | Tensors of `f8E4M3FN` and `f8E5M2` | 9.0 |
    | `transaction_barriers` | An `mbarrier` that counts bytes, and so clusters | 9.0 |
    | `bulk_copy` | `cp.async.bulk` within a cluster, and so split-K | `transaction_barriers` |
    | `tma` | Copies through tensor maps | `bulk_copy` |
    | `wgmma` | Products by warpgroups | `sm_90a`, `bulk_copy` |
    | `register_sharing` | `setmaxnreg` | `sm_90a` |

    | Entry | Meaning |
    |---|---|
    | `mma` | The tensor-core instructions, each as `warp` (`mma.sync`) or `warpgroup` (`wgmma`), with its operands' type (`tf32`, `f16`, `bf16`, `i8` or `fp8`) and M, N and K. A `warpgroup` shape gives the largest N |
    | `max_threads`, `max_registers`, `max_shared_bytes` | The most that a block may have |
    | `max_cluster` | The most blocks in a cluster |
    | `multiprocessors` | The size of the GPU, for the cost models |

    A limit cannot exceed the named target's.
  }];
  let parameters = (ins Net_GpuParameter:$gpu);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

#endif // FERRULE_NET_TARGET_TD
