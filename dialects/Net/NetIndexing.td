//===- NetIndexing.td - Ops that take or give indices ---------------------===//

#ifndef FERRULE_NET_INDEXING_TD
#define FERRULE_NET_INDEXING_TD

include "dialects/Net/NetBase.td"

def Net_GatherOp : Net_Op<"gather", [InferTypeOpAdaptor]> {
  let summary = "Picks slices of a table by their indices";
  let description = [{
    `y[i, j, k] = table[i, indices[j], k]`, where `i` stands for the dimensions
    before `axis` and `j` for all those of `indices`. A negative index counts
    from the end. One that is out of range gives NaN, or 0 in a table of
    another kind.

    ```mlir
    %y = net.gather %table, %indices axis 0 : (tensor<100x8xf32>, tensor<2x3xi64>) -> tensor<2x3x8xf32>
    ```
  }];
  let arguments = (ins Net_Tensor:$table, Net_Integers:$indices, I64Attr:$axis);
  let results = (outs Net_Tensor:$result);
  let syntax = "$table `,` $indices `axis` $axis";
}

def Net_ScatterOp : Net_Op<"scatter", [InferTypeOpAdaptor]> {
  let summary = "Writes slices into a copy of a table, at their indices";
  let description = [{
    `y[i, indices[j], k] = updates[i, j, k]`, where `i` stands for the dimensions
    before `axis`. Of several writes to one place, the last stays. If the op is to
    `combine` them, they and the table's element give their `sum`, `prod`, `max` or
    `min`, in an order that never varies. A negative index counts from the end,
    and one that is out of range writes nothing.

    ```mlir
    %y = net.scatter %table, %indices, %updates axis 0 combine sum : (tensor<100x8xf32>, tensor<3xi64>, tensor<3x8xf32>) -> tensor<100x8xf32>
    ```
  }];
  let arguments = (ins Net_Tensor:$table, Net_Integers:$indices, Net_Tensor:$updates,
                       I64Attr:$axis, OptionalAttr<Net_ReduceKind>:$combine);
  let results = (outs Net_Tensor:$result);
  let syntax = "$table `,` $indices `,` $updates `axis` $axis (`combine` $combine^)?";
}

def Net_OverwriteOp : Net_Op<"overwrite", [AllTypesMatch<["table", "result"]>]> {
  let summary = "Writes slices into a table where it lies in memory";
  let description = [{
    The compiler's form of a `net.scatter` that leads from a state, or from a carried
    value, to its next value. The table is seen with the shape of the updates, except
    along `axis`. A place that is out of range writes nothing, and no other may be
    given twice. In a fusion, the op is a result and its table is an input.

    ```mlir
    %y = net.overwrite %table, %places, %updates axis 0 : (tensor<800xf32>, tensor<3xi32>, tensor<3x8xf32>) -> tensor<800xf32>
    ```
  }];
  let arguments = (ins Net_Tensor:$table, Net_TensorOf<[I32], "i32">:$places,
                       Net_Tensor:$updates,
                       ConfinedAttr<I32Attr, [IntNonNegative]>:$axis);
  let results = (outs Net_Tensor:$result);
  let syntax = "$table `,` $places `,` $updates `axis` $axis";
  let extraClassDeclaration = [{
    /// The shape that the table is seen with.
    Shape getSeenShape();
  }];
  let hasVerifier = 1;
}

def Net_ArgmaxOp : Net_Op<"argmax", [InferTypeOpAdaptor]> {
  let summary = "Where the largest or the smallest element along an axis is";
  let description = [{
    A NaN beats every number. Of equal elements the first wins, or else the
    `last`. The axis stays, with size 1.

    ```mlir
    %y = net.argmax %x axis 1 smallest : (tensor<2x8xf32>) -> tensor<2x1xi64>
    ```
  }];
  let arguments = (ins Net_Numbers:$input, I64Attr:$axis, UnitAttr:$smallest,
                       UnitAttr:$last);
  let results = (outs Net_Integers:$result);
  let syntax = "$input `axis` $axis oilist(`smallest` $smallest | `last` $last)";
}

def Net_ArgsortOp : Net_Op<"argsort", [InferTypeOpAdaptor]> {
  let summary = "The indices that sort an axis, or the first few of them";
  let description = [{
    NaN is above every number, and equal elements keep their order. With a
    `count`, this is top-k.

    ```mlir
    %y = net.argsort %x axis 1 descending count 3 : (tensor<2x8xf32>) -> tensor<2x3xi64>
    ```
  }];
  let arguments = (ins Net_Numbers:$input, I64Attr:$axis, UnitAttr:$descending,
                       OptionalAttr<Net_Count>:$count);
  let results = (outs Net_Integers:$result);
  let syntax = "$input `axis` $axis oilist(`descending` $descending | `count` $count)";
}

def Net_SearchOp : Net_Op<"search", [InferTypeOpAdaptor]> {
  let summary = "Counts the elements of a sorted list that are below each value";
  let description = [{
    It bisects the list, which must never fall.

    ```mlir
    %y = net.search %list, %values : (tensor<100xi64>, tensor<2x3xi64>) -> tensor<2x3xi32>
    ```
  }];
  let arguments = (ins Net_Integers:$list, Net_Integers:$values);
  let results = (outs Net_Integers:$result);
  let syntax = "$list `,` $values";
}

def Net_ReduceBagsOp : Net_Op<"reduce_bags", [InferTypeOpAdaptor]> {
  let summary = "Gathers slices of a table, and reduces each range of them";
  let description = [{
    `y[i, r, k]` is the `sum`, `prod`, `max` or `min` of `table[i, indices[j], k]`,
    for each `j` from `begins[r]` to below `ends[r]` that `indices` has. An index
    means what it does in `net.gather`. One thread goes through a range, in order.

    ```mlir
    %y = net.reduce_bags sum %table, %indices, %begins, %ends axis 0 : (tensor<100x8xf32>, tensor<9xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<2x8xf32>
    ```
  }];
  let arguments = (ins Net_ReduceKind:$kind, Net_Numbers:$table, Net_Integers:$indices,
                       Net_TensorOf<[I32], "i32">:$begins,
                       Net_TensorOf<[I32], "i32">:$ends, I64Attr:$axis);
  let results = (outs Net_Numbers:$result);
  let syntax = "$kind $table `,` $indices `,` $begins `,` $ends `axis` $axis";
}

#endif // FERRULE_NET_INDEXING_TD
