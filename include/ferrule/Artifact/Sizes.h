//===- Sizes.h - What follows from the sizes of named dimensions ----------===//

#ifndef FERRULE_ARTIFACT_SIZES_H
#define FERRULE_ARTIFACT_SIZES_H

#include "ferrule/Artifact/Artifact.h"
#include "ferrule/Support/Extent.h"

#include <unordered_map>

namespace ferrule {

/// The index of the dimension `name`. Throws unless it may have `size`.
size_t checkSize(const Program &program, std::string_view name, int64_t size);

/// A size for each of a program's named dimensions. Copies share what has been
/// parsed, and so belong to one thread.
class Sizes {
public:
  /// The default sizes.
  explicit Sizes(const Program &program);

  const std::vector<uint32_t> &getAll() const { return sizes; }
  void setAll(const std::vector<uint32_t> &all);
  /// Throws unless the dimension may have that size.
  void set(std::string_view name, int64_t size);

  /// The number of the variant that serves these sizes, if one does.
  std::optional<size_t> findVariant() const;
  /// The same, but it throws if none does.
  size_t getVariant() const;
  const schema::SequenceT &getRun() const {
    return *getRuns(*program)[getVariant()];
  }

  TensorType getType(const schema::BufferT &buffer) const;
  uint32_t countBlocks(const schema::KernelT &kernel,
                       uint32_t multiprocessors) const;
  schema::TensorMapT shrink(const schema::TensorMapT &map) const;

private:
  int64_t evaluate(const std::string &formula) const;
  const std::string *findUnmet(const schema::VariantT &variant) const;

  const Program *program;
  std::vector<uint32_t> sizes;
  std::shared_ptr<std::unordered_map<std::string, Extent>> parsed;
};

/// Whether each formula can be read, and names only dimensions that there are.
bool areDimsSound(const Program &program);

/// Rewrites what format version 1 says of sizes as formulas. Returns whether
/// that is sound.
bool migrateDims(Program &program);

} // namespace ferrule

#endif // FERRULE_ARTIFACT_SIZES_H
