//===- Profile.cpp - ferrule profile --------------------------------------===//

#include "Json.h"
#include "Trial.h"
#include "ferrule/Artifact/Sizes.h"
#include "ferrule/Support/Gpu.h"
#include "ferrule/Target/Toolkit.h"
#include "ferrule/Tuning/Stopwatch.h"
#include "ferrule/Tuning/Tracer.h"

#include "llvm/Support/FormatVariadic.h"

using namespace ferrule;
using namespace ferrule::driver;
using llvm::formatv;
namespace json = llvm::json;

namespace {

/// What one launch of the plan costs in a step, over all its iterations.
struct Row {
  double getBandwidthShare() const { return getShare(bytes, gpu->peakBytes); }
  double getArithmeticShare() const {
    double tensor =
        gpu->peakTensorFlops * 2 /
        static_cast<double>(getBytes(static_cast<DType>(kernel->element)));
    bool usesTensorCores = llvm::is_contained(
        {"tensor", "split", "chain", "attention"}, kernel->family);
    return getShare(flops, usesTensorCores ? tensor : gpu->peakFlops);
  }
  double getShare(uint64_t amount, double peak) const {
    return us > 0 ? static_cast<double>(amount) / (peak * us * 1e-6) : 0;
  }

  const Gpu *gpu;
  size_t number;
  const schema::LaunchT *launch;
  const schema::KernelT *kernel;
  uint64_t calls, bytes, flops;
  /// This leaves out the wait for earlier launches.
  double us = 0;
};

class Profile {
public:
  Profile(const Program &program, const Gpu &gpu, std::vector<Step> steps,
          Trace trace);

  json::Object toJson() const;
  void print(llvm::raw_ostream &out, size_t top) const;
  json::Object toChromeTrace() const;

private:
  uint64_t getReady(const std::vector<Span> &spans, size_t node) const;
  std::array<std::pair<const char *, uint64_t>, 5> listMemory() const;

  const Program &program;
  const schema::SequenceT &run;
  std::vector<Step> steps;
  Trace trace;
  /// The slowest first.
  std::vector<Row> rows;
  double stepUs = 0, totalUs = 0;
};

} // namespace

static double toUs(uint64_t from, uint64_t to) {
  return (static_cast<double>(to - std::min(from, to))) / 1000;
}

/// When a node has started, and all before it have ended.
uint64_t Profile::getReady(const std::vector<Span> &spans, size_t node) const {
  uint64_t ready = spans[node].start;
  for (schema::Edge edge : steps[node].edges)
    ready = std::max(ready, spans[edge.launch()].end);
  return ready;
}

Profile::Profile(const Program &program, const Gpu &gpu,
                 std::vector<Step> unrolled, Trace recorded)
    : program(program), run(Sizes(program).getRun()),
      steps(std::move(unrolled)), trace(std::move(recorded)) {
  for (auto [number, launch] : llvm::enumerate(run.launches)) {
    const schema::KernelT *kernel = program.kernels[launch->kernel].get();
    uint64_t calls = countIterations(run, number);
    // With named dimensions, only the figures for the largest sizes are known.
    uint64_t known = program.dims.empty() ? calls : 0;
    rows.push_back({&gpu, number, launch.get(), kernel, calls,
                    known * llvm::sum_of(kernel->argument_bytes),
                    known * kernel->flops});
  }
  auto count = static_cast<double>(trace.size());
  for (const std::vector<Span> &spans : trace) {
    stepUs += toUs(std::ranges::min(spans, {}, &Span::start).start,
                   std::ranges::max(spans, {}, &Span::end).end) /
              count;
    for (auto [node, span] : llvm::enumerate(spans)) {
      Row &row = rows[steps[node].launch];
      double own = toUs(getReady(spans, node), span.end) / count;
      row.us += own;
      totalUs += own;
    }
  }
  std::ranges::stable_sort(rows, std::greater(), &Row::us);
}

std::array<std::pair<const char *, uint64_t>, 5> Profile::listMemory() const {
  uint64_t ports = 0;
  for (auto role : {schema::Storage::Input, schema::Storage::Output})
    for (const schema::BufferT *port : getBuffers(program, role))
      ports += Sizes(program).getType(*port).getBytes();
  uint64_t weights = measureResidents(program);
  uint64_t workspace = program.run->workspace_bytes + program.run->state_bytes;
  return {{{"weight", weights},
           {"prepared", program.prepared_bytes},
           {"workspace", workspace},
           {"port", ports},
           {"total", weights + program.prepared_bytes + workspace + ports}}};
}

json::Object Profile::toJson() const {
  json::Array kernels;
  for (const Row &row : rows)
    kernels.push_back(
        json::Object{{"launch", row.number},
                     {"kernel", toText(row.kernel->name)},
                     {"label", toText(row.launch->label)},
                     {"phase", toText(row.launch->phase)},
                     {"calls", row.calls},
                     {"us", row.us},
                     {"share", row.us / totalUs},
                     {"bytes", row.bytes},
                     {"flops", row.flops},
                     {"bandwidth_share", row.getBandwidthShare()},
                     {"arithmetic_share", row.getArithmeticShare()}});
  json::Object memory;
  for (auto [name, bytes] : listMemory())
    memory[name + std::string("_bytes")] = bytes;
  return json::Object{{"steps", trace.size()},
                      {"step_us", stepUs},
                      {"kernels", std::move(kernels)},
                      {"memory", std::move(memory)}};
}

void Profile::print(llvm::raw_ostream &out, size_t top) const {
  out << formatv("{0:f2} us a step, in {1} launches; the mean of {2} steps\n",
                 stepUs, steps.size(), trace.size())
      << "        us   share  calls  bandwidth  arithmetic  kernel (layers)\n";
  for (const Row &row : llvm::ArrayRef(rows).take_front(top))
    out << formatv(
        "{0,10:f2}  {1,6:p1}  {2,5}  {3,9:p0}  {4,10:p0}  {5} ({6})\n", row.us,
        row.us / totalUs, row.calls, row.getBandwidthShare(),
        row.getArithmeticShare(),
        row.launch->phase.empty() ? row.kernel->name
                                  : row.launch->phase + ": " + row.kernel->name,
        row.launch->label);
  out << "memory in MB:";
  for (llvm::ListSeparator comma(","); auto [name, bytes] : listMemory())
    out << comma
        << formatv(" {0} {1:f2}", name, static_cast<double>(bytes) / 1e6);
  out << "\n";
}

/// Kernels that overlap go on different tracks.
json::Object Profile::toChromeTrace() const {
  uint64_t origin = std::ranges::min(trace.front(), {}, &Span::start).start;
  json::Array events;
  std::vector<uint64_t> trackEnds;
  for (auto [replay, spans] : llvm::enumerate(trace))
    for (auto [node, span] : llvm::enumerate(spans)) {
      size_t track =
          llvm::find_if(trackEnds,
                        [&](uint64_t end) { return end <= span.start; }) -
          trackEnds.begin();
      trackEnds.resize(std::max(trackEnds.size(), track + 1));
      trackEnds[track] = span.end;
      const schema::LaunchT &launch = *run.launches[steps[node].launch];
      events.push_back(json::Object{
          {"name", toText(program.kernels[launch.kernel]->name)},
          {"cat", launch.phase.empty() ? "kernel" : toText(launch.phase)},
          {"ph", "X"},
          {"pid", 0},
          {"tid", track},
          {"ts", toUs(origin, span.start)},
          {"dur", toUs(span.start, span.end)},
          {"args", json::Object{{"layers", toText(launch.label)},
                                {"phase", toText(launch.phase)},
                                {"step", replay},
                                {"launch", steps[node].launch},
                                {"waiting_us",
                                 toUs(span.start, getReady(spans, node))}}}});
    }
  return json::Object{{"traceEvents", std::move(events)},
                      {"displayTimeUnit", "ns"}};
}

void driver::profileCommand(const Options &options) {
  Trial trial(options);
  Stopwatch watch;
  if (llvm::Error missing = findCupti().takeError()) {
    auto [cause, message] = takeCause(std::move(missing));
    throw ErrorWithCause(FERRULE_NO_DEVICE, cause, message);
  }
  Tracer tracer;
  auto replay = [&](unsigned count) {
    watch.timeOnHost([&] {
      for (unsigned step = 0; step < count; ++step)
        trial.runner.launch(options.useGraph, watch.getStream());
    });
  };
  const Program &program = *trial.artifact.getProgram();
  if (!Sizes(program).getRun().conditions.empty())
    throw Error(FERRULE_INVALID_ARGUMENT,
                "the model's launches depend on its data, so they cannot be "
                "profiled; time the whole with 'ferrule bench', or profile the "
                "body of its loop or its branch as a model of its own");
  replay(options.warmup);
  std::vector<Step> steps = unroll(Sizes(program).getRun());
  if (steps.empty())
    throw Error(FERRULE_INVALID_ARGUMENT,
                "the model launches nothing at these sizes");
  Trace trace = tracer.record(steps.size(), options.steps,
                              [&] { replay(options.steps); });
  Profile profile(program, chooseTarget(), std::move(steps), std::move(trace));

  if (!options.traceFile.empty())
    writeFile(
        options.traceFile,
        {asBytes(
            formatv("{0}\n", json::Value(profile.toChromeTrace())).str())});
  bool isJson = options.format == Format::Json;
  trial.concludeTiming(isJson ? llvm::errs() : llvm::outs());
  if (!isJson) {
    llvm::outs() << trial.device->getName() << ": ";
    return profile.print(llvm::outs(), options.top);
  }
  json::Object report = profile.toJson();
  report["device"] = trial.device->getName();
  llvm::outs() << json::Value(std::move(report)) << "\n";
}
