//===- Tuner.cpp - Choosing schedules by timing them ----------------------===//
//
// The search opens with schedules from all along each family's ranking. It
// then tries the neighbours of the fastest, round after round, until that
// stops paying or the fusion's share of the time is spent.
//
// Schedules that tie under one epilogue can be far apart under another. So a
// search leaves a shortlist, which other epilogues time again.
//
//===----------------------------------------------------------------------===//

#include "ferrule/Tuning/Tuner.h"
#include "TestBench.h"
#include "ferrule/Analysis/Describe.h"
#include "ferrule/Families/Schedules.h"
#include "ferrule/Pipelines/Tunings.h"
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

/// The schedules that are considered for one family, in one round, on a
/// shortlist, and in the final.
constexpr size_t maxContenders = 1024;
constexpr size_t roundSize = 16;
constexpr size_t shortlistSize = 7;
constexpr size_t finalSize = 3;
/// A time counts as better only if it is below this share of another.
constexpr double clearlyLess = 0.98;
/// A family is not tried if it is estimated to take this many times as long.
constexpr double farBehind = 2;
constexpr double never = std::numeric_limits<double>::infinity();

/// The best schedules of each family that is close enough to the favourite for
/// the cost models to be wrong about it.
static Candidates pickContenders(ArrayRef<Candidate> all) {
  DenseMap<const Family *, size_t> counts;
  Candidates contenders;
  for (const Candidate &candidate : all) {
    size_t &count = counts[findFamily(candidate.schedule)];
    if (count < maxContenders &&
        (count > 0 || candidate.time <= farBehind * all.front().time)) {
      contenders.push_back(candidate);
      ++count;
    }
  }
  return contenders;
}

namespace {

struct Contender {
  Attribute schedule;
  std::string text;
  /// `Candidate::unseen`, in microseconds like the time.
  double unseen;
  bool isTried = false;
  /// It won under another epilogue, and so keeps its place in a tie.
  bool isIncumbent = false;
  std::optional<Artifact> artifact = {};
  double time = never;

  double getScore() const {
    return (time + unseen) * (isIncumbent ? clearlyLess : 1);
  }
};

class Search {
public:
  Search(TestBench &bench, Location loc, ArrayRef<Candidate> all,
         const TuningOptions &tuning, Clock::time_point deadline)
      : bench(bench), loc(loc), tuning(tuning), deadline(deadline),
        candidates(pickContenders(all)) {
    for (Candidate candidate : candidates)
      contenders.push_back({candidate.schedule, spell(candidate.schedule),
                            candidate.unseen / 1000});
  }

  void explore();
  /// Times an earlier search's shortlist, and the cost model's favourite.
  void revisit(StringRef shortlist);
  /// Returns the shortlist, which is empty if no schedule worked.
  SmallVector<StringRef> conclude();

private:
  SmallVector<Contender *> rank();
  /// The best `count` of those that have a time.
  SmallVector<Contender *> pickBest(size_t count);
  void race(ArrayRef<Contender *> round);
  void measure(Contender &contender, int samples);
  SmallVector<Contender *> pickOpeners();
  SmallVector<Contender *> pickNeighbours(const Contender &best);

  TestBench &bench;
  Location loc;
  const TuningOptions &tuning;
  Clock::time_point deadline;
  /// Both are in the cost model's order.
  Candidates candidates;
  std::vector<Contender> contenders;
};

} // namespace

SmallVector<Contender *> Search::rank() {
  auto ranking = llvm::to_vector(llvm::make_pointer_range(contenders));
  llvm::stable_sort(ranking, [](Contender *a, Contender *b) {
    return a->getScore() < b->getScore();
  });
  return ranking;
}

SmallVector<Contender *> Search::pickBest(size_t count) {
  SmallVector<Contender *> best = rank();
  llvm::erase_if(best,
                 [](Contender *contender) { return contender->time == never; });
  best.truncate(std::min(best.size(), count));
  return best;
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

/// Each family's favourites, and then ever less likely ones, in case its cost
/// model is wrong.
SmallVector<Contender *> Search::pickOpeners() {
  struct Progress {
    size_t place = 0, next = 0;
  };
  DenseMap<const Family *, Progress> families;
  SmallVector<std::pair<size_t, Contender *>> openers;
  for (Contender &contender : contenders) {
    auto &[place, next] = families[findFamily(contender.schedule)];
    if (place == next) {
      openers.emplace_back(place, &contender);
      next += 1 + place / 5;
    }
    ++place;
  }
  // The families take turns, so that each is tried even if time is short.
  llvm::sort(openers);
  return llvm::to_vector(llvm::make_second_range(openers));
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

void Search::explore() {
  race(pickOpeners());
  for (int idleRounds = 0; idleRounds < 2 && Clock::now() < deadline;) {
    const Contender &best = *rank().front();
    race(pickNeighbours(best));
    idleRounds =
        rank().front()->time < clearlyLess * best.time ? 0 : idleRounds + 1;
  }
}

void Search::revisit(StringRef shortlist) {
  SetVector<Contender *> round;
  for (StringRef schedule : llvm::split(shortlist, '\n'))
    round.insert(&contenders[findNearest(candidates, schedule)]);
  round.front()->isIncumbent = true;
  round.insert(&contenders.front());
  race(round.getArrayRef());
}

SmallVector<StringRef> Search::conclude() {
  // The best of many short timings is partly luck.
  for (Contender *finalist : pickBest(finalSize))
    measure(*finalist, /*samples=*/9);
  SmallVector<Contender *> shortlist = pickBest(shortlistSize);
  if (shortlist.empty())
    *tuning.progress << "left untuned\n";
  else
    *tuning.progress << llvm::formatv(
        "{0:f2} us, the best of {1} (untuned: {2:f2} us)\n",
        shortlist.front()->time,
        llvm::count_if(contenders, std::mem_fn(&Contender::isTried)),
        contenders.front().time);
  return llvm::map_to_vector(shortlist, [](Contender *contender) {
    return StringRef(contender->text);
  });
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

static void tuneFusion(const Tunable &tunable, const Track &track,
                       const CompileOptions &options,
                       const TuningOptions &tuning,
                       Clock::time_point deadline) {
  net::FusionOp fusion = tunable.fusion;
  Candidates candidates =
      listSchedules(*fusion.getBody(), options.getPipelineOptions().isStrict());
  if (candidates.empty()) {
    *tuning.progress << "left untuned\n";
    return;
  }
  TestBench bench(track, fusion, options);
  Search search(bench, fusion.getLoc(), candidates, tuning, deadline);
  std::optional<std::string> inherited = findTuning(options, tunable.shared);
  inherited ? search.revisit(*inherited) : search.explore();
  SmallVector<StringRef> shortlist = search.conclude();
  if (shortlist.empty())
    return;
  if (!inherited)
    storeTuning(options, tunable.shared, llvm::join(shortlist, "\n"));
  if (!storeTuning(options, tunable.own, shortlist.front()) &&
      !options.cache->getFolder().empty())
    llvm::WithColor::warning()
        << "cannot write to the cache in '" << options.cache->getFolder()
        << "', so later compiles will not have this result\n";
}

void ferrule::tune(ModuleOp module, const Track &track,
                   const CompileOptions &options, const TuningOptions &tuning) {
  auto end = Clock::now() + std::chrono::duration_cast<Clock::duration>(
                                std::chrono::duration<double>(tuning.seconds));

  llvm::StringSet<> seen;
  SmallVector<Tunable> open;
  for (const Tunable &tunable : listTunables(module, options))
    if (seen.insert(tunable.own.fileName).second &&
        !findTuning(options, tunable.own))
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
    *tuning.progress << "tuning " << number + 1 << "/" << open.size() << ", "
                     << describe(tunable.fusion->getLoc()) << ": ";
    tuneFusion(tunable, track, options, tuning, deadline);
  }
}
