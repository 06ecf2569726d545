"""A CUDA driver that runs nothing, for GPUs that are not at hand."""

import re
import subprocess
from pathlib import Path

from locations import LIBRARY

MEMORY_BYTES = 80 << 30

# Every other function succeeds and does nothing.
FUNCTIONS = """
int cuDeviceGetAttribute(int *value, int kind, int device) {
  enum { MULTIPROCESSORS = 16, MAJOR = 75 };
  *value = kind == MULTIPROCESSORS ? 132 : kind == MAJOR ? CAPABILITY / 10 : CAPABILITY % 10;
  return 0;
}
int cuDeviceGetName(char *name, int size, int device) {
  __builtin_strcpy(name, "Stub GPU");
  return 0;
}
int cuMemAlloc_v2(unsigned long *address, unsigned long bytes) {
  enum { OUT_OF_MEMORY = 2 };
  static unsigned long used;
  if (used + bytes > MEMORY_BYTES)
    return OUT_OF_MEMORY;
  *address = 256 + used;
  used += (bytes + 255) / 256 * 256;
  return 0;
}
int cuModuleLoadData(void **module, const char *image) {
  enum { INVALID_IMAGE = 200 };
  int isMachineCode = image[0] == 0x7f;
  __builtin_printf("loading %s\\n", isMachineCode ? "machine code" : "PTX");
  return isMachineCode && PTX_ONLY ? INVALID_IMAGE : 0;
}
struct Node {
  void *function;
  unsigned grid[3], block[3], sharedBytes;
  unsigned long **parameters;
};
int cuGraphAddKernelNode_v2(void **handle, void *graph, void *after, long count, const struct Node *node) {
  __builtin_printf("adding %u blocks with %u bytes\\n", node->grid[0], node->sharedBytes);
  return 0;
}
int cuGraphExecKernelNodeSetParams_v2(void *graph, void *handle, const struct Node *node) {
  __builtin_printf("patching %u %u %u, %u %u %u, %u with", node->grid[0], node->grid[1], node->grid[2],
                   node->block[0], node->block[1], node->block[2], node->sharedBytes);
  for (int number = 0; number < PARAMETERS; ++number)
    __builtin_printf(" %lu", *node->parameters[number]);
  __builtin_printf("\\n");
  return 0;
}
int cuGetErrorString(int result, const char **text) {
  *text = "out of memory";
  return 0;
}
"""


def stub_driver(capability, *, lacking=(), ptx_only=False, parameters=0, compiler=("cc",)):
    """The variables under which a child process finds a GPU of this compute capability, such as 86.

    It prints so many `parameters` of each kernel that is patched.
    """
    folder = Path(f"driver{capability}").resolve()
    folder.mkdir()
    names = {name.decode() for name in re.findall(rb"(?<=\0)cu[A-Z]\w+(?=\0)", LIBRARY.read_bytes())}
    names -= set(lacking)
    others = [f"int {name}(void) {{ return 0; }}" for name in names if f" {name}(" not in FUNCTIONS]
    (folder / "stub.c").write_text("\n".join([FUNCTIONS, *others]))
    figures = [f"-DCAPABILITY={capability}", f"-DMEMORY_BYTES={MEMORY_BYTES}", f"-DPTX_ONLY={ptx_only:d}"]
    flags = ["-shared", "-fPIC", f"-DPARAMETERS={parameters}", *figures]
    subprocess.run([*compiler, *flags, "stub.c", "-o", "libcuda.so.1"], cwd=folder, check=True)
    return {"LD_LIBRARY_PATH": str(folder)}
