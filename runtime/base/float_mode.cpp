#include "runtime/base/float_mode.hpp"

#include "runtime/platform/processor.hpp"

namespace warpweld {

DefaultFloatMode::DefaultFloatMode() : before_(platform::readFloatMode()) {
  if (!platform::isDefaultFloatMode(before_)) platform::writeFloatMode(platform::defaultFloatMode());
}

DefaultFloatMode::~DefaultFloatMode() {
  if (!platform::isDefaultFloatMode(before_)) platform::writeFloatMode(before_);
}

}  // namespace warpweld
