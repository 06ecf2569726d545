/* Usage: replay ARTIFACT
 *
 * Launches an artifact twice through the C API: on the instance's own memory,
 * and then with each input and output at the address of another instance's. */

#include <ferrule/runtime.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_PORTS = 16 };

static void check(ferrule_status status) {
  if (status.code != FERRULE_OK) {
    fprintf(stderr, "error: %s\n", status.message);
    exit(1);
  }
}

int main(int argc, char **argv) {
  ferrule_model *model;
  ferrule_instance *instance, *other;
  check(ferrule_model_load(argc == 2 ? argv[1] : NULL, &model));
  check(ferrule_instance_create(model, NULL, 0, &instance));
  check(ferrule_instance_create(model, NULL, 0, &other));
  check(ferrule_instance_launch(instance, NULL));

  void *pointers[MOST_PORTS];
  size_t ports = 0;
  for (ferrule_role role = FERRULE_INPUT; role <= FERRULE_OUTPUT; ++role) {
    size_t count;
    check(ferrule_model_tensor_count(model, role, &count));
    for (size_t index = 0; index < count && ports < MOST_PORTS; ++index) {
      ferrule_tensor_info info;
      check(ferrule_model_tensor_info(model, role, index, &info));
      check(ferrule_instance_own_memory(other, role, info.name,
                                        &pointers[ports]));
      printf("port %s at %zu\n", info.name, (size_t)pointers[ports++]);
    }
  }
  check(ferrule_instance_launch_on(instance, pointers, ports, NULL));

  check(ferrule_instance_destroy(other));
  check(ferrule_instance_destroy(instance));
  check(ferrule_model_destroy(model));
  return 0;
}
