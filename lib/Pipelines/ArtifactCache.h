//===- ArtifactCache.h - Whole artifacts in the cache ---------------------===//

#ifndef FERRULE_LIB_PIPELINES_ARTIFACTCACHE_H
#define FERRULE_LIB_PIPELINES_ARTIFACTCACHE_H

#include "ferrule/Pipelines/Compiler.h"

namespace ferrule {

/// Names the artifact of `model` by all that shapes it.
mlir::FailureOr<Cache::Key> identifyArtifact(mlir::ModuleOp model,
                                             const CompileOptions &options);

/// An entry has the program and its constants, but no weights.
void storeArtifact(Cache &cache, const Cache::Key &key,
                   const Artifact &artifact);
std::optional<Artifact> findArtifact(Cache &cache, const Cache::Key &key);

} // namespace ferrule

#endif // FERRULE_LIB_PIPELINES_ARTIFACTCACHE_H
