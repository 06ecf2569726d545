//===- Family.cpp - The list of all families ------------------------------===//

#include "ferrule/Families/Family.h"

using namespace mlir;
using namespace ferrule;

ArrayRef<const Family *> ferrule::getFamilies() {
  static const std::array families{
      &getTensorCoreFamily(), &getStreamFamily(), &getGemvFamily(),
      &getGenericFamily(),    &getChainFamily(),  &getAttentionFamily(),
      &getHandwrittenFamily()};
  return families;
}

const Family *ferrule::findFamily(Attribute schedule) {
  for (const Family *family : getFamilies())
    if (family->owns(schedule))
      return family;
  return nullptr;
}
