//===- CApi.cpp - The C API over models and instances ---------------------===//

#include "DLPack.h"
#include "ferrule/Runtime/Model.h"
#include "ferrule/Support/Error.h"

#include <bit>

using namespace ferrule;
using schema::Storage;

// NOLINTBEGIN(readability-identifier-naming)

struct ferrule_model {
  std::shared_ptr<Model> model;
  /// Each buffer's type at the default sizes.
  std::map<const schema::BufferT *, TensorType> types = {};
};

struct ferrule_instance : Instance {
  using Instance::Instance;
};

/// Turns whatever `action` throws into a status.
template <typename Action>
static ferrule_status guard(Action action) noexcept {
  static thread_local std::array<char, 2048> message;
  auto report = [](ferrule_code code, const char *text) {
    std::snprintf(message.data(), message.size(), "%s", text);
    return ferrule_status{code, message.data()};
  };
  try {
    action();
    return {FERRULE_OK, ""};
  } catch (const Error &error) {
    return report(error.getCode(), error.what());
  } catch (const std::bad_alloc &) {
    return report(FERRULE_OUT_OF_MEMORY, "out of host memory");
  } catch (const std::exception &error) {
    return report(FERRULE_INTERNAL_ERROR, error.what());
  }
}

template <typename T>
static T *require(T *pointer, const char *name) {
  if (!pointer)
    throw Error(FERRULE_INVALID_ARGUMENT, "'", name, "' is null");
  return pointer;
}
#define REQUIRE(POINTER) require(POINTER, #POINTER)

static Storage toStorage(ferrule_role role) {
  switch (role) {
  case FERRULE_INPUT:
    return Storage::Input;
  case FERRULE_OUTPUT:
    return Storage::Output;
  case FERRULE_WEIGHT:
    return Storage::Weight;
  }
  throw Error(FERRULE_INVALID_ARGUMENT, "there is no role ", role);
}

static Storage toPortStorage(ferrule_role role) {
  if (role == FERRULE_WEIGHT)
    throw Error(FERRULE_INVALID_ARGUMENT,
                "a weight cannot be bound; use ferrule_model_set_weights");
  return toStorage(role);
}

template <typename List>
static auto *at(const List &list, size_t index, const char *what) {
  if (index >= list.size())
    throw Error(FERRULE_INVALID_ARGUMENT, "index ", index,
                " is out of range for ", list.size(), " ", what);
  return &*list[index];
}

static ferrule_tensor_info describe(const schema::BufferT &buffer,
                                    const TensorType &type) {
  return {buffer.name.c_str(), static_cast<ferrule_dtype>(buffer.element),
          type.shape.size(), type.shape.data(), type.getBytes()};
}

static Bytes toBytes(const void *data, size_t bytes) {
  return {static_cast<const std::byte *>(bytes > 0 ? REQUIRE(data) : data),
          bytes};
}

ferrule_status ferrule_model_load(const char *path, ferrule_model **model) {
  return guard([&] {
    *REQUIRE(model) = nullptr;
    Artifact artifact = Artifact::load(REQUIRE(path));
    ferrule_model loaded{std::make_shared<Model>(openCudaDevice(), artifact)};
    const Program &program = *artifact.getProgram();
    Sizes sizes(program);
    for (const auto &buffer : program.buffers)
      loaded.types.emplace(buffer.get(), sizes.getType(*buffer));
    *model = new ferrule_model(std::move(loaded));
  });
}

ferrule_status ferrule_model_destroy(ferrule_model *model) {
  return guard([&] { delete model; });
}

ferrule_status ferrule_model_tensor_count(const ferrule_model *model,
                                          ferrule_role role, size_t *count) {
  return guard([&] {
    const Program &program = REQUIRE(model)->model->getProgram();
    *REQUIRE(count) = getBuffers(program, toStorage(role)).size();
  });
}

ferrule_status ferrule_model_tensor_info(const ferrule_model *model,
                                         ferrule_role role, size_t index,
                                         ferrule_tensor_info *info) {
  return guard([&] {
    const schema::BufferT &buffer =
        *at(getBuffers(REQUIRE(model)->model->getProgram(), toStorage(role)),
            index, "tensors");
    *REQUIRE(info) = describe(buffer, model->types.at(&buffer));
  });
}

ferrule_status ferrule_model_dim_count(const ferrule_model *model,
                                       size_t *count) {
  return guard([&] {
    *REQUIRE(count) = REQUIRE(model)->model->getProgram().dims.size();
  });
}

ferrule_status ferrule_model_dim_info(const ferrule_model *model, size_t index,
                                      ferrule_dim_info *info) {
  return guard([&] {
    const schema::DimT &dim =
        *at(REQUIRE(model)->model->getProgram().dims, index, "dimensions");
    *REQUIRE(info) = {dim.name.c_str(), dim.least, dim.most, dim.multiple,
                      dim.size};
  });
}

ferrule_status ferrule_model_workspace_size(const ferrule_model *model,
                                            size_t *bytes) {
  return guard([&] {
    const Program &program = REQUIRE(model)->model->getProgram();
    *REQUIRE(bytes) = program.run->workspace_bytes;
  });
}

ferrule_status ferrule_model_set_weights(ferrule_model *model,
                                         const ferrule_weight *weights,
                                         size_t count) {
  return guard([&] {
    Model &target = *REQUIRE(model)->model;
    std::vector<Model::Weight> replacements;
    for (size_t index = 0; index < count; ++index) {
      auto [name, data, bytes] = REQUIRE(weights)[index];
      replacements.push_back({REQUIRE(name), toBytes(data, bytes)});
    }
    target.setWeights(replacements);
  });
}

ferrule_status ferrule_instance_create(ferrule_model *model, void *workspace,
                                       size_t workspace_bytes,
                                       ferrule_instance **instance) {
  return guard([&] {
    *REQUIRE(instance) = nullptr;
    *instance = new ferrule_instance(REQUIRE(model)->model,
                                     reinterpret_cast<DeviceAddress>(workspace),
                                     workspace_bytes);
  });
}

ferrule_status ferrule_instance_destroy(ferrule_instance *instance) {
  return guard([&] { delete instance; });
}

ferrule_status ferrule_instance_set_dim(ferrule_instance *instance,
                                        const char *name, int64_t size) {
  return guard([&] { REQUIRE(instance)->setSize(REQUIRE(name), size); });
}

ferrule_status ferrule_instance_tensor_info(ferrule_instance *instance,
                                            ferrule_role role, size_t index,
                                            ferrule_tensor_info *info) {
  return guard([&] {
    const Program &program = REQUIRE(instance)->getModel().getProgram();
    const schema::BufferT &buffer =
        *at(getBuffers(program, toStorage(role)), index, "tensors");
    *REQUIRE(info) = describe(buffer, instance->getType(buffer));
  });
}

ferrule_status ferrule_instance_bind(ferrule_instance *instance,
                                     ferrule_role role, const char *name,
                                     void *device_pointer, size_t bytes) {
  return guard([&] {
    REQUIRE(instance)->bind(toPortStorage(role), REQUIRE(name),
                            reinterpret_cast<DeviceAddress>(device_pointer),
                            bytes);
  });
}

ferrule_status ferrule_instance_bind_dlpack(ferrule_instance *instance,
                                            ferrule_role role, const char *name,
                                            const void *tensor) {
  return guard([&] {
    const schema::BufferT &port =
        findBuffer(REQUIRE(instance)->getModel().getProgram(),
                   toPortStorage(role), REQUIRE(name));
    const TensorType &type = instance->getType(port);
    instance->bind(port.storage, name,
                   locateDLPack(REQUIRE(tensor), port.name, type,
                                instance->getModel().getDevice().getOrdinal()),
                   type.getBytes());
  });
}

ferrule_status ferrule_instance_own_memory(ferrule_instance *instance,
                                           ferrule_role role, const char *name,
                                           void **device_pointer) {
  return guard([&] {
    void *&pointer = *REQUIRE(device_pointer);
    pointer = std::bit_cast<void *>(
        REQUIRE(instance)->pin(toPortStorage(role), REQUIRE(name)));
  });
}

ferrule_status ferrule_instance_set_input(ferrule_instance *instance,
                                          const char *name, const void *data,
                                          size_t bytes, ferrule_stream stream) {
  return guard([&] {
    REQUIRE(instance)->setInput(REQUIRE(name), toBytes(data, bytes), stream);
  });
}

ferrule_status ferrule_instance_get_output(ferrule_instance *instance,
                                           const char *name, void *data,
                                           size_t bytes,
                                           ferrule_stream stream) {
  return guard([&] {
    REQUIRE(instance)->getOutput(
        REQUIRE(name),
        {static_cast<std::byte *>(bytes > 0 ? REQUIRE(data) : data), bytes},
        stream);
  });
}

ferrule_status ferrule_instance_set_state(ferrule_instance *instance,
                                          const char *name, const void *data,
                                          size_t bytes, ferrule_stream stream) {
  return guard([&] {
    REQUIRE(instance)->getModel().setState(REQUIRE(name), toBytes(data, bytes),
                                           stream);
  });
}

ferrule_status ferrule_instance_get_state(ferrule_instance *instance,
                                          const char *name, void *data,
                                          size_t bytes, ferrule_stream stream) {
  return guard([&] {
    REQUIRE(instance)->getModel().getWeight(
        REQUIRE(name), {static_cast<std::byte *>(REQUIRE(data)), bytes},
        stream);
  });
}

ferrule_status ferrule_instance_reset_states(ferrule_instance *instance,
                                             ferrule_stream stream) {
  return guard([&] { REQUIRE(instance)->getModel().resetStates(stream); });
}

ferrule_status ferrule_instance_signal(ferrule_instance *instance,
                                       const char *name, ferrule_event event) {
  return guard([&] { REQUIRE(instance)->signal(REQUIRE(name), event); });
}

ferrule_status ferrule_instance_capture(ferrule_instance *instance) {
  return guard([&] { REQUIRE(instance)->capture(); });
}

ferrule_status ferrule_instance_launch(ferrule_instance *instance,
                                       ferrule_stream stream) {
  return guard([&] { REQUIRE(instance)->launch(stream); });
}

ferrule_status ferrule_instance_launch_on(ferrule_instance *instance,
                                          void *const *device_pointers,
                                          size_t count, ferrule_stream stream) {
  return guard([&] {
    REQUIRE(instance)->bindAll(
        {count > 0 ? REQUIRE(device_pointers) : nullptr, count});
    instance->launch(stream);
  });
}

ferrule_status ferrule_instance_launch_kernels(ferrule_instance *instance,
                                               ferrule_stream stream) {
  return guard([&] { REQUIRE(instance)->launchKernels(stream); });
}

// NOLINTEND(readability-identifier-naming)
