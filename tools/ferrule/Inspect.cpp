//===- Inspect.cpp - ferrule inspect --------------------------------------===//

#include "Calibration.h"
#include "Calling.h"
#include "Commands.h"
#include "Json.h"
#include "Tensors.h"
#include "ferrule/Artifact/Sizes.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace ferrule;
using namespace ferrule::driver;
using llvm::formatv;
using schema::Storage;
namespace json = llvm::json;

constexpr std::array<std::pair<const char *, Storage>, 3> roles{
    {{"inputs", Storage::Input},
     {"outputs", Storage::Output},
     {"weights", Storage::Weight}}};

static TensorType getDefaultType(const Program &program,
                                 const schema::BufferT &buffer) {
  return Sizes(program).getType(buffer);
}

/// Each axis's formula, or nothing where that is a number.
static json::Array nameAxes(const schema::BufferT &buffer) {
  json::Array names(std::vector<std::string>(buffer.shape.size()));
  for (auto [name, formula] : llvm::zip(names, buffer.formulas))
    if (!llvm::all_of(formula, llvm::isDigit))
      name = toText(formula);
  return names;
}

static json::Array listVariants(const Program &program) {
  json::Array variants;
  for (auto [variant, run] : llvm::zip(program.variants, getRuns(program))) {
    json::Object sizes;
    for (auto [dim, size] : llvm::zip(program.dims, variant->sizes))
      sizes[dim->name] = size;
    variants.push_back(json::Object{
        {"when", json::Array(llvm::map_range(variant->when, toText))},
        {"sizes", std::move(sizes)},
        {"launches", run->launches.size()}});
  }
  return variants;
}

/// Whether the data decide how often a launch runs.
static bool isConditional(const schema::SequenceT &sequence, size_t launch) {
  return llvm::any_of(sequence.conditions, [&](schema::Condition condition) {
    schema::Loop loop = sequence.loops[condition.loop()];
    return loop.first() <= launch && launch < loop.end();
  });
}

static json::Array toJson(const Program &program,
                          const schema::SequenceT &sequence) {
  json::Array launches;
  for (auto [index, launch] : llvm::enumerate(sequence.launches)) {
    json::Array edges;
    for (schema::Edge edge : launch->edges)
      edges.push_back(
          json::Object{{"launch", edge.launch()}, {"early", edge.early()}});
    launches.push_back(
        json::Object{{"kernel", toText(program.kernels[launch->kernel]->name)},
                     {"label", toText(launch->label)},
                     {"phase", toText(launch->phase)},
                     {"passes", countIterations(sequence, index)},
                     {"conditional", isConditional(sequence, index)},
                     {"after", std::move(edges)}});
  }
  return launches;
}

static json::Value toJson(const Program &program) {
  json::Object report{{"target", toText(program.target)},
                      {"launches", toJson(program, Sizes(program).getRun())},
                      {"variants", listVariants(program)},
                      {"prepare_launches", toJson(program, *program.prepare)},
                      {"workspace_bytes", program.run->workspace_bytes},
                      {"weight_bytes", program.weight_bytes},
                      {"resident_bytes", measureResidents(program)},
                      {"prepared_bytes", program.prepared_bytes},
                      {"calling", describeCalling(program)}};
  for (auto [key, role] : roles) {
    json::Array tensors;
    for (const schema::BufferT *buffer : getBuffers(program, role))
      tensors.push_back(
          json::Object{{"name", toText(buffer->name)},
                       {"dtype", getName(getType(*buffer).element)},
                       {"shape", getDefaultType(program, *buffer).shape},
                       {"dims", nameAxes(*buffer)}});
    if (role == Storage::Weight)
      for (auto [tensor, buffer] :
           llvm::zip_equal(tensors, getBuffers(program, role))) {
        (*tensor.getAsObject())["state"] = buffer->changing;
        (*tensor.getAsObject())["offset"] = buffer->offset;
      }
    report[key] = std::move(tensors);
  }
  json::Array dims;
  for (const auto &dim : program.dims)
    dims.push_back(json::Object{{"name", toText(dim->name)},
                                {"least", dim->least},
                                {"most", dim->most},
                                {"multiple", dim->multiple},
                                {"size", dim->size}});
  report["dims"] = std::move(dims);
  json::Array kernels;
  for (const auto &kernel : program.kernels)
    kernels.push_back(json::Object{{"name", toText(kernel->name)},
                                   {"family", toText(kernel->family)},
                                   {"blocks", kernel->blocks},
                                   {"threads", kernel->threads},
                                   {"cluster", kernel->cluster},
                                   {"shared_bytes", kernel->shared_bytes},
                                   {"registers", kernel->registers},
                                   {"spill_bytes", kernel->spill_bytes}});
  report["kernels"] = std::move(kernels);
  return report;
}

static void printText(const Program &program, llvm::raw_ostream &out) {
  out << formatv(
      "target {0}; bytes of weights {1}, prepared {2}, workspace {3}\n",
      program.target, program.weight_bytes, program.prepared_bytes,
      program.run->workspace_bytes);
  for (const auto &dim : program.dims)
    out << formatv("dimension {0}: {1}, from {2} to {3} in steps of {4}\n",
                   dim->name, dim->size, dim->least, dim->most, dim->multiple);
  for (auto [variant, run] : llvm::zip(program.variants, getRuns(program)))
    out << formatv("variant of {0} launches: {1}\n", run->launches.size(),
                   variant->when.empty() ? "any sizes"
                                         : llvm::join(variant->when, " and "));
  for (auto [title, role] : roles) {
    out << title << ":\n";
    for (const schema::BufferT *buffer : getBuffers(program, role))
      out << formatv("  {0}: {1}\n", buffer->name,
                     getDefaultType(program, *buffer).describe());
  }
  out << "kernels:\n";
  for (const auto &kernel : program.kernels)
    out << formatv(
        "  {0}: {1}, blocks {2}, threads {3}, cluster {4}, shared bytes {5}, "
        "registers {6}, spilled bytes {7}\n",
        kernel->name, kernel->family, kernel->blocks, kernel->threads,
        kernel->cluster, kernel->shared_bytes, kernel->registers,
        kernel->spill_bytes);
  const schema::SequenceT *prepare = program.prepare.get();
  for (auto [title, sequence] :
       {std::pair{"prepare", prepare}, {"run", &Sizes(program).getRun()}}) {
    out << title << ":\n";
    for (auto [index, launch] : llvm::enumerate(sequence->launches)) {
      out << formatv("  {0}: {1} ({2})", index,
                     program.kernels[launch->kernel]->name, launch->label);
      if (uint64_t passes = countIterations(*sequence, index); passes > 1)
        out << ", " << passes << " passes";
      if (isConditional(*sequence, index))
        out << ", conditional";
      for (schema::Edge edge : launch->edges)
        out << (edge.early() ? ", overlaps " : ", after ") << edge.launch();
      out << "\n";
    }
  }
}

/// Keeps a name from ending the string that it is in, or meaning anything.
static std::string escapeDot(llvm::StringRef name) {
  std::string escaped;
  for (char letter : name) {
    if (letter == '"' || letter == '\\')
      escaped += '\\';
    escaped += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
  }
  return escaped;
}

/// The run graph. Programmatic edges are dashed.
static void printDot(const Program &program, llvm::raw_ostream &out) {
  out << "digraph model {\n  node [shape=box];\n";
  for (auto [index, buffer] : llvm::enumerate(program.buffers))
    if (buffer->storage == Storage::Input || buffer->storage == Storage::Output)
      out << formatv("  tensor{0} [shape=ellipse, label=\"{1}\\n{2}\"];\n",
                     index, escapeDot(buffer->name),
                     getDefaultType(program, *buffer).describe());
  for (auto [index, launch] :
       llvm::enumerate(Sizes(program).getRun().launches)) {
    out << formatv("  launch{0} [label=\"{1}\\n{2}\"];\n", index,
                   escapeDot(program.kernels[launch->kernel]->name),
                   escapeDot(launch->label));
    for (schema::Edge edge : launch->edges)
      out << formatv("  launch{0} -> launch{1}{2};\n", edge.launch(), index,
                     edge.early() ? " [style=dashed]" : "");
    for (auto [position, buffer] : llvm::enumerate(launch->arguments)) {
      Storage storage = program.buffers[buffer]->storage;
      if (storage == Storage::Input)
        out << formatv("  tensor{0} -> launch{1};\n", buffer, index);
      else if (storage == Storage::Output && position >= launch->reads)
        out << formatv("  launch{0} -> tensor{1};\n", index, buffer);
    }
  }
  out << "}\n";
}

void driver::inspectCommand(const Options &options) {
  CompileOptions compile = options.compile;
  compile.forSimulator = false;
  // Only the register counts need ptxas.
  if (options.format == Format::Dot || options.format == Format::Source)
    compile.gpuCode = CompileOptions::GpuCode::None;
  ModelFile file(options);
  Artifact artifact = configure(file, options).getArtifact(compile);
  const Program &program = *artifact.getProgram();
  switch (options.format) {
  case Format::Text:
    return printText(program, llvm::outs());
  case Format::Dot:
    return printDot(program, llvm::outs());
  case Format::Source:
    file.getSource("--source");
    llvm::outs() << program.source;
    return;
  case Format::Json:
    llvm::outs() << formatv("{0:2}\n", toJson(program));
  }
}
