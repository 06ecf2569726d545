# ferrule_dialect(OUTPUTS_VAR NAME [Enums] [Interfaces] [Attrs] [Types])
#
# Generates a dialect's ops, its manual, and the other parts that are named.
macro(ferrule_dialect outputs name)
  string(TOLOWER ${name} dialect)
  set(generator_Dialect dialect)
  set(generator_Ops op)
  set(generator_Enums enum)
  set(generator_Interfaces op-interface)
  set(generator_Attrs attrdef)
  set(generator_Types typedef)
  set(${outputs})
  foreach(part Dialect Ops ${ARGN})
    set(flags -dialect=${dialect} -attrdefs-dialect=${dialect}
              -typedefs-dialect=${dialect})
    set(source ${name}/${name}Ops.td)
    if(${part} STREQUAL Interfaces) # That generator skips included files.
      set(source ${name}/${name}Base.td)
    endif()
    ferrule_tablegen(${outputs} ${source}
      dialects/${name}/${name}${part}.h.inc -gen-${generator_${part}}-decls ${flags})
    ferrule_tablegen(${outputs} ${source}
      dialects/${name}/${name}${part}.cpp.inc -gen-${generator_${part}}-defs ${flags})
  endforeach()
  ferrule_tablegen(${outputs} ${name}/${name}Ops.td docs/${dialect}.md
                   -gen-dialect-doc -dialect=${dialect})
endmacro()

ferrule_dialect(generated Net Enums Interfaces Attrs)
ferrule_library(FerruleNet
  SOURCES Net/Attention.cpp Net/Box.cpp Net/Custom.cpp Net/Dims.cpp Net/Elementwise.cpp
          Net/Epilogue.cpp Net/Helpers.cpp Net/Indexing.cpp
          Net/Layers.cpp Net/Loops.cpp Net/Model.cpp Net/NetDialect.cpp Net/NetOps.cpp
          Net/Parts.cpp Net/Rows.cpp Net/Scalar.cpp Net/Shapes.cpp Net/Target.cpp
          Net/Training.cpp Net/Views.cpp ${generated}
  LINKS FerruleLLVM FerruleSupport)
target_precompile_headers(FerruleNet PRIVATE
  <dialects/Net/Model.h> <mlir/IR/PatternMatch.h> <mlir/Pass/Pass.h>
  <mlir/Dialect/Math/IR/Math.h> <llvm/ADT/TypeSwitch.h>)

ferrule_dialect(generated Tile Enums Attrs Types)
ferrule_library(FerruleTile PRECOMPILED
  SOURCES Tile/Ampere.cpp Tile/Block.cpp Tile/Hopper.cpp Tile/Layouts.cpp Tile/Tile.cpp
          ${generated}
  LINKS FerruleNet)

ferrule_dialect(generated Plan Enums Types)
ferrule_library(FerrulePlan PRECOMPILED
  SOURCES Plan/Plan.cpp ${generated} LINKS FerruleNet)
