//===- AttentionGradient.cpp - The backward pass of an attention ----------===//
//
// A block holds a tile of queries and of the probe, and goes through the keys
// and values a step at a time. Two products give the weights. Those stay in
// registers, and multiply the same tiles of keys and values, seen transposed.
//
// A warpgroup waits for its products before it makes the weights. The tensor
// cores work for the other warpgroups meanwhile.
//
//===----------------------------------------------------------------------===//

#include "AttentionResults.h"
#include "AttentionScores.h"
#include "OperandTiles.h"
#include "ferrule/KernelGen/Generators.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

using Tiles = BlockBuilder::Tiles;

namespace {

class AttentionGradient {
public:
  AttentionGradient(BlockBuilder &builder, const AttentionLayout &layout,
                    const Anchors &anchors);
  void generate();

private:
  Tiles loadColumnValues(const AttentionTask &task, AffineExpr step);
  void fetch(Value stages, AffineExpr iteration,
             std::array<OperandTiles *, 2> pair, IndexRef corner,
             ValueRange columns = {});
  void produce(const AttentionTask &task);

  Tiles loadRowValues(const AttentionTask &task);
  Tiles advance(const AttentionTask &task, AffineExpr step, ValueRange own,
                ValueRange stage, Tiles inputs, ValueRange sums);
  void consume(const AttentionTask &task);

  BlockBuilder &b;
  const AttentionLayout &layout;
  const AttentionProblem &problem;
  AttentionAttr schedule;
  AttentionGradientOp op;
  AttentionTasks tasks;
  AttentionScores scoreTiles;
  OperandTiles query, probe, key, value;
  /// The first has the queries and the probe. The second has keys, values, and
  /// then the problem's column values.
  Value queryStages, keyStages;
  TileEpilogue weightOps;
  SmallVector<Value> columnViews;
  std::optional<AttentionResults> results;
};

} // namespace

AttentionGradient::AttentionGradient(BlockBuilder &builder,
                                     const AttentionLayout &layout,
                                     const Anchors &anchors)
    : b(builder), layout(layout), problem(layout.problem),
      schedule(layout.schedule), op(cast<AttentionGradientOp>(problem.op)),
      tasks(b, layout), scoreTiles(b, layout),
      query(b, layout.query, /*strict=*/false),
      probe(b, layout.probe, /*strict=*/false),
      key(b, layout.key, /*strict=*/false),
      value(b, layout.value, /*strict=*/false),
      weightOps(b, op.getProducts(), op.getYields(),
                [&](Value, Value tensor) { return scoreTiles.view(tensor); }) {
  weightOps.approximateExponentials();
  SmallVector<Type> stage{key.getType(), value.getType()};
  for (Value tensor : problem.columnValues) {
    columnViews.push_back(scoreTiles.view(b.getTensor(tensor)));
    stage.push_back(SharedType::get(
        {1, schedule.getKeys()}, b.getF32Type(),
        LinearAttr::get(b.getContext(), AffineMapAttr::get(AffineMap::get(
                                            2, 0, b.getAffineDimExpr(1))))));
  }
  queryStages =
      b.pipeline(layout.queryStages, {query.getType(), probe.getType()},
                 /*once=*/layout.mostTasksPerBlock <= layout.queryStages);
  keyStages = b.pipeline(schedule.getStages(), stage,
                         /*once=*/layout.mostTasksPerBlock * layout.steps <=
                             schedule.getStages());
  results.emplace(b, layout, anchors);
}

//===----------------------------------------------------------------------===//
// Producers
//===----------------------------------------------------------------------===//

Tiles AttentionGradient::loadColumnValues(const AttentionTask &task,
                                          AffineExpr step) {
  RegistersType like = b.getRowType(schedule.getKeys(), warpgroupSize);
  Index corner{task.batch, b.index(0),
               (task.firstStep + step) * schedule.getKeys()};
  return llvm::map_to_vector(
      columnViews, [&](Value view) { return b.load(view, corner, like); });
}

void AttentionGradient::fetch(Value stages, AffineExpr iteration,
                              std::array<OperandTiles *, 2> pair,
                              IndexRef corner, ValueRange columns) {
  std::array requests{pair[0]->request(corner), pair[1]->request(corner)};
  b.produce(stages, iteration, [&](ValueRange stage) {
    for (auto [tiles, request, target] : llvm::zip(pair, requests, stage))
      tiles->fill(target, request);
    for (auto [values, target] : llvm::zip_equal(columns, stage.drop_front(2)))
      b.store(values, target);
  });
}

/// Column values are loaded a step ahead, so that no stage waits for them.
void AttentionGradient::produce(const AttentionTask &task) {
  AffineExpr zero = b.index(0);
  Tiles first = loadColumnValues(task, zero);
  fetch(queryStages, task.number, {&query, &probe},
        {task.batch, zero, task.row, zero});
  b.fold(task.laterSteps + 1, first, [&](AffineExpr step, ValueRange columns) {
    Tiles next = loadColumnValues(task, step + 1);
    fetch(
        keyStages, task.iteration + step, {&key, &value},
        {task.batch, zero, (task.firstStep + step) * schedule.getKeys(), zero},
        columns);
    return next;
  });
}

//===----------------------------------------------------------------------===//
// Consumers
//===----------------------------------------------------------------------===//

/// The inputs of the weights that are the same for all keys, and null for the
/// others.
Tiles AttentionGradient::loadRowValues(const AttentionTask &task) {
  auto like = RegistersType::get({schedule.getRows(), 1}, b.getF32Type(),
                                 scoreTiles.getType().getLayout());
  Tiles inputs;
  for (auto [input, view] : weightOps.getInputs())
    inputs.push_back(
        rankOf(input->get()) == 0 || shapeOf(input->get()).back() == 1
            ? b.load(view, {task.batch, task.row, b.index(0)}, like)
            : Value());
  return inputs;
}

Tiles AttentionGradient::advance(const AttentionTask &task, AffineExpr step,
                                 ValueRange own, ValueRange stage, Tiles inputs,
                                 ValueRange sums) {
  Index origin(2, b.index(0));
  Tiles products;
  for (auto [lhs, rhs] : llvm::zip(own, stage))
    products.push_back(
        b.mma(b.window(lhs, origin, {schedule.getRows(), layout.depth}),
              b.window(rhs, origin, {schedule.getKeys(), layout.depth}),
              BlockZerosOp::create(b, scoreTiles.getType()), /*strict=*/false));

  Index corner = scoreTiles.locate(task, step);
  for (auto [tile, input] : llvm::zip_equal(inputs, weightOps.getInputs())) {
    const auto *column = llvm::find(problem.columnValues, input.first->get());
    if (column != problem.columnValues.end())
      tile = b.load(stage[2 + (column - problem.columnValues.begin())], {},
                    scoreTiles.getType());
    else if (!tile)
      tile = b.load(input.second, corner, scoreTiles.getType());
  }
  Value seen = scoreTiles.requestMask(task, corner);
  Tiles weights =
      scoreTiles.hide(task, corner, seen, weightOps.apply(products, inputs), 0);

  for (Value &tile : weights)
    tile = b.pack(tile, problem.element);
  Tiles next;
  for (auto [lhs, terms, sum] : llvm::zip(weights, stage, sums))
    next.push_back(b.mma(lhs,
                         b.window(b.transpose(terms), origin,
                                  {layout.width, schedule.getKeys()}),
                         sum, /*strict=*/false));
  return next;
}

void AttentionGradient::consume(const AttentionTask &task) {
  Tiles rowValues = loadRowValues(task);
  Tiles sums = b.takeAll(queryStages, task.number, [&](ValueRange own) {
    Tiles zeros(problem.sums);
    std::ranges::generate(zeros, [&] {
      return b.zeros(schedule.getRows(), layout.width, layout.roles.consumers);
    });
    return b.fold(
        task.laterSteps + 1, zeros, [&](AffineExpr step, ValueRange before) {
          return b.takeAll(
              keyStages, task.iteration + step, [&](ValueRange stage) {
                return advance(task, step, own, stage, rowValues, before);
              });
        });
  });
  results->store(task, 0, sums.front(), [&](Value piece) {
    return b.map(piece, [&](const Scalars &v) {
      return v[0] * op.getScale().convertToDouble();
    });
  });
  if (sums.size() > 1)
    results->store(task, 1, sums.back(), std::identity());
}

void AttentionGradient::generate() {
  tasks.run([&](const AttentionTask &task) { produce(task); },
            [&](const AttentionTask &task) { consume(task); });
}

LogicalResult ferrule::generateGradient(FuncOp func, KernelOp kernel,
                                        AttentionAttr schedule) {
  Anchors anchors(*kernel.getBody());
  AttentionProblem problem(anchors.attention);
  AttentionLayout layout(problem, schedule);
  func.setResident(schedule.getResident());
  BlockBuilder builder(func, kernel);
  AttentionGradient(builder, layout, anchors).generate();
  return builder.finish();
}
