//===- Tuner.cpp - Choosing schedules by timing them ----------------------===//
//
// The search opens with schedules from all along the cost model's ranking. It
// then tries the neighbours of the fastest, round after round, until that
// stops paying or the fusion's share of the time is spent.
//
//===----------------------------------------------------------------------===//

#include "ferrule/Tuning/Tuner.h"
#include "TestBench.h"
#include "ferrule/Analysis/Describe.h"
#include "ferrule/Pipelines/Tunings.h"
#include "ferrule/Schedule/Schedules.h"
#include "ferrule/Support/Error.h"
#include "ferrule/Tuning/Stopwatch.h"
#include "mlir/IR/Threading.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/WithColor.h"

#include <chrono>

using namespace mlir;
using namespace ferrule;
using Clock = std::chrono::steady_clock;

/// The schedules that are considered at all, and those of one round.
constexpr size_t maxContenders = 1024;
constexpr size_t roundSize = 16;
constexpr double never = std::numeric_limits<double>::infinity();

namespace {

struct Contender {
  Attribute schedule;
  std::string text;
  /// `Candidate::unseen`, in microseconds like the time.
  double unseen;
  bool isTried = false;
  std::optional<Artifact> artifact = {};
  double time = never;
};

class Search {
public:
  Search(TestBench &bench, Location loc, const Candidates &candidates,
         const TuningOptions &tuning, Clock::time_point deadline)
      : bench(bench), loc(loc), tuning(tuning), deadline(deadline) {
    for (Candidate candidate : ArrayRef(candidates).take_front(maxContenders))
      contenders.push_back({candidate.schedule, spell(candidate.schedule),
                            candidate.unseen / 1000});
  }

  /// Returns the winner, or null if no schedule worked.
  const Contender *run();
  void report(const Contender &winner) const;

private:
  SmallVector<Contender *> rank();
  void race(ArrayRef<Contender *> round);
  void measure(Contender &contender, int samples);
  SmallVector<Contender *> pickOpeners();
  SmallVector<Contender *> pickNeighbours(const Contender &best);

  TestBench &bench;
  Location loc;
  const TuningOptions &tuning;
  Clock::time_point deadline;
  /// In the cost model's order.
  std::vector<Contender> contenders;
};

} // namespace

SmallVector<Contender *> Search::rank() {
  auto ranking = llvm::to_vector(llvm::make_pointer_range(contenders));
  llvm::stable_sort(ranking, [](Contender *a, Contender *b) {
    return a->time + a->unseen < b->time + b->unseen;
  });
  return ranking;
}

void Search::measure(Contender &contender, int samples) {
  if (!contender.artifact)
    return;
  try {
    contender.time = bench.time(*contender.artifact, samples).value_or(never);
  } catch (const Error &error) {
    throw Error(error.getCode(), "with ", contender.text, ", ", error.what());
  }
  if (contender.time == never) {
    llvm::WithColor::warning()
        << contender.text << " gives a different result for " << describe(loc)
        << ", and is left out\n";
    return;
  }
  *tuning.log << llvm::json::Value(
                     llvm::json::Object{{"source", describe(loc)},
                                        {"schedule", contender.text},
                                        {"us", contender.time}})
              << "\n";
}

/// Compiles as many at a time as there are threads, for as long as time lasts.
void Search::race(ArrayRef<Contender *> round) {
  MLIRContext *context = loc.getContext();
  do {
    ArrayRef<Contender *> heat = round.take_front(context->getNumThreads());
    round = round.drop_front(heat.size());
    parallelForEach(context, heat, [&](Contender *contender) {
      contender->isTried = true;
      contender->artifact = bench.compile(contender->schedule);
    });
    for (Contender *contender : heat)
      if (contender->artifact &&
          llvm::none_of(contender->artifact->getProgram()->kernels,
                        [](auto &kernel) { return kernel->spill_bytes > 0; }))
        measure(*contender, /*samples=*/3);
  } while (!round.empty() && Clock::now() < deadline);
}

/// The model's favourites, and then ever less likely ones, in case it is wrong.
SmallVector<Contender *> Search::pickOpeners() {
  SmallVector<Contender *> round;
  for (size_t place = 0; place < contenders.size(); place += 1 + place / 5)
    round.push_back(&contenders[place]);
  return round;
}

SmallVector<Contender *> Search::pickNeighbours(const Contender &best) {
  SmallVector<std::pair<size_t, Contender *>> open;
  for (Contender &contender : contenders)
    if (!contender.isTried)
      open.emplace_back(measureDistance(contender.text, best.text), &contender);
  llvm::sort(open);
  return llvm::to_vector(
      llvm::make_second_range(ArrayRef(open).take_front(roundSize)));
}

const Contender *Search::run() {
  race(pickOpeners());
  for (int idleRounds = 0; idleRounds < 2 && Clock::now() < deadline;) {
    const Contender &best = *rank().front();
    race(pickNeighbours(best));
    idleRounds = rank().front()->time < 0.98 * best.time ? 0 : idleRounds + 1;
  }

  // The best of many short timings is partly luck.
  SmallVector<Contender *> finalists = rank();
  finalists.truncate(std::min<size_t>(finalists.size(), 3));
  llvm::erase_if(finalists,
                 [](Contender *finalist) { return finalist->time == never; });
  for (Contender *finalist : finalists)
    measure(*finalist, /*samples=*/9);
  const Contender *winner = rank().front();
  return winner->time == never ? nullptr : winner;
}

void Search::report(const Contender &winner) const {
  *tuning.progress << llvm::formatv(
      "{0:f2} us, the best of {1} (untuned: {2:f2} us)\n", winner.time,
      llvm::count_if(contenders, std::mem_fn(&Contender::isTried)),
      contenders.front().time);
}

Track ferrule::openGpuTrack() {
  std::shared_ptr<Device> device = openCudaDevice();
  return {device, [watch = std::make_shared<Stopwatch>()](Instance &instance,
                                                          int samples) {
            auto launch = [&] { instance.launch(watch->getStream()); };
            instance.capture();
            // About half a millisecond makes a sample.
            int replays = std::clamp(
                static_cast<int>(500 / watch->timeOnDevice(launch)), 4, 32);
            return watch->timeSteady(launch, replays, samples);
          }};
}

void ferrule::tune(ModuleOp module, const Track &track,
                   const CompileOptions &options, const TuningOptions &tuning) {
  auto end = Clock::now() + std::chrono::duration_cast<Clock::duration>(
                                std::chrono::duration<double>(tuning.seconds));

  llvm::StringSet<> seen;
  SmallVector<Tunable> open;
  for (const Tunable &tunable : listTunables(module, options))
    if (seen.insert(tunable.key.fileName).second &&
        !options.cache->find(tunable.key))
      open.push_back(tunable);

  for (auto [number, tunable] : llvm::enumerate(open)) {
    size_t left = open.size() - number;
    if (Clock::now() >= end) {
      *tuning.progress << "tuning: the time is up, with " << left << " of "
                       << open.size() << " kernels left\n";
      return;
    }
    auto deadline =
        Clock::now() + (end - Clock::now()) / static_cast<int64_t>(left);
    net::FusionOp fusion = tunable.fusion;
    *tuning.progress << "tuning " << number + 1 << "/" << open.size() << ", "
                     << describe(fusion.getLoc()) << ": ";
    TestBench bench(track, fusion, options);
    Search search(bench, fusion.getLoc(),
                  listSchedules(*fusion.getBody(),
                                options.getPipelineOptions().isStrict()),
                  tuning, deadline);
    const Contender *winner = search.run();
    if (!winner) {
      *tuning.progress << "left untuned\n";
      continue;
    }
    search.report(*winner);
    if (!options.cache->store(tunable.key, winner->text) &&
        !options.cache->getFolder().empty())
      llvm::WithColor::warning()
          << "cannot write to the cache in '" << options.cache->getFolder()
          << "', so later compiles will not have this result\n";
  }
}
