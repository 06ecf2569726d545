//===- main.cpp - Runs single passes on IR --------------------------------===//

#include "ferrule/Pipelines/Pipelines.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  ferrule::registerPasses();
  mlir::DialectRegistry registry;
  ferrule::registerDialects(registry);
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "Ferrule's pass driver\n", registry));
}
