//===- NetLoops.td - Loops and branches, as written and as compiled -------===//

#ifndef FERRULE_NET_LOOPS_TD
#define FERRULE_NET_LOOPS_TD

include "dialects/Net/NetBase.td"

def Net_Passes : ConfinedAttr<I64Attr, [IntPositive, IntMaxValue<1048576>]>;

def Net_Condition : Type<And<[Net_Bools.predicate, HasAnyRankOfPred<[0]>]>,
                         "one boolean, a tensor<i1>", "::mlir::RankedTensorType">;

def Net_LoopOp : Net_Op<"loop", [SingleBlock]> {
  let summary = "Runs its body `count` times";
  let description = [{
    The body gets the number of the iteration, from 0, and the *carried* values. Those
    start as the operands, and then are what the iteration before has yielded. The
    results are what the last iteration yields. The body may use values from outside,
    and `net.gather` picks an iteration's row from a table. Any values that it yields
    after the carried ones are *stacked*: each gives a result with a row for each
    iteration.

    ```mlir
    %y = net.loop %x count 10 : (tensor<8xf32>) -> tensor<8xf32> {
    ^bb0(%iteration: tensor<i64>, %sum: tensor<8xf32>):
      %row = net.gather %table, %iteration axis 0 : (tensor<10x8xf32>, tensor<i64>) -> tensor<8xf32>
      %next = net.add %sum, %row : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
      net.yield %next : tensor<8xf32>
    }
    ```
  }];
  let arguments = (ins Variadic<Net_Tensor>:$inputs, Net_Passes:$count);
  let results = (outs Variadic<Net_Tensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$inputs `count` $count attr-dict `:` " #
                       "functional-type(operands, results) $region";
  let hasRegionVerifier = 1;
}

def Net_WhileOp : Net_Op<"while", [SingleBlock]> {
  let summary = "Runs its body for as long as a condition holds";
  let description = [{
    The first operand says whether there is a first iteration, and the first value
    that an iteration yields whether there is another. The rest is as in `net.loop`,
    except that nothing is stacked. With no iteration, the results are the operands.

    ```mlir
    %y = net.while %go, %x : (tensor<i1>, tensor<f32>) -> tensor<f32> {
    ^bb0(%iteration: tensor<i64>, %value: tensor<f32>):
      %next = net.add %value, %value : (tensor<f32>, tensor<f32>) -> tensor<f32>
      %again = net.compare lt %next, %limit : (tensor<f32>, tensor<f32>) -> tensor<i1>
      net.yield %again, %next : tensor<i1>, tensor<f32>
    }
    ```
  }];
  let arguments = (ins Net_Condition:$condition, Variadic<Net_Tensor>:$inputs);
  let results = (outs Variadic<Net_Tensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$condition `,` $inputs attr-dict `:` " #
                       "functional-type(operands, results) $region";
  let hasRegionVerifier = 1;
}

def Net_IfOp : Net_Op<"if", [NoRegionArguments, SingleBlock]> {
  let summary = "Gives what one of two regions yields";
  let description = [{
    Both regions may use values from outside.

    ```mlir
    %y = net.if %which : (tensor<i1>) -> tensor<8xf32> {
      %0 = net.exp %x : tensor<8xf32>
      net.yield %0 : tensor<8xf32>
    } else {
      net.yield %x : tensor<8xf32>
    }
    ```
  }];
  let arguments = (ins Net_Condition:$condition);
  let results = (outs Variadic<Net_Tensor>:$results);
  let regions = (region SizedRegion<1>:$thenRegion, SizedRegion<1>:$elseRegion);
  let assemblyFormat = "$condition attr-dict `:` functional-type(operands, results) " #
                       "$thenRegion `else` $elseRegion";
  let hasRegionVerifier = 1;
}

def Net_EnterOp : Net_Op<"enter", [AttrSizedOperandSegments]> {
  let summary = "Starts a loop that has no region";
  let description = [{
    The compiler's form of `net.loop`. The results are the number of the iteration and
    the carried values, and the loop's body is whatever depends on those. An inner
    loop runs `within` the iteration of an outer one. `id` tells equal loops apart.
    A `conditional` loop, whose count is 1, stands for a `net.while` or for a branch
    of a `net.if`. It runs while its first carried value is true.

    ```mlir
    %iteration, %sum = net.enter %x count 10 id 0 : (tensor<8xf32>) -> (tensor<i64>, tensor<8xf32>)
    %row = net.each %table at %iteration : (tensor<10x8xf32>, tensor<i64>) -> tensor<8xf32>
    %next = net.add %sum, %row : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
    %y = net.leave %next at %iteration : (tensor<8xf32>, tensor<i64>) -> tensor<8xf32>
    ```
  }];
  let arguments = (ins Variadic<Net_Tensor>:$inputs, Optional<Net_Tensor>:$within,
                       Net_Passes:$count, I64Attr:$id, UnitAttr:$conditional);
  let results = (outs Net_Tensor:$iteration, Variadic<Net_Tensor>:$carried);
  let syntax = "$inputs (`within` $within^)? `count` $count `id` $id " #
               "(`conditional` $conditional^)?";
  let hasVerifier = 1;
}

def Net_EachOp : Net_Op<"each"> {
  let summary = "The start of an iteration's row of a table, where it lies in memory";
  let description = [{
    The table is made outside the loop, and has a row for each iteration. A row's size
    is a multiple of 16 bytes, so a launch can simply be given its address.
  }];
  let arguments = (ins Net_Tensor:$table, Net_Tensor:$iteration);
  let results = (outs Net_Tensor:$result);
  let syntax = "$table `at` $iteration";
  let hasVerifier = 1;
}

def Net_LeaveOp : Net_Op<"leave"> {
  let summary = "Ends an iteration of the loop that `net.enter` has started";
  let description = [{
    The operands are the next iteration's carried values, and the results are those
    of the last iteration. Each further operand is stacked into a table, as `net.each`
    takes one.
  }];
  let arguments = (ins Variadic<Net_Tensor>:$inputs, Net_Tensor:$iteration);
  let results = (outs Variadic<Net_Tensor>:$results);
  let syntax = "$inputs `at` $iteration";
  let hasVerifier = 1;
}

#endif // FERRULE_NET_LOOPS_TD
