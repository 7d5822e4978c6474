// Runs the `.ww` files that come on its standard input, with the runtime library alone. It is built for
// AArch64, and the tests start it in an emulator.

#include "test/aarch64/messages.hpp"

using namespace warpweld;

namespace {

void serve(const test::Channel& channel) {
  const auto file = channel.readList<std::string>();
  const NamedTensors inputs = channel.readTensors();
  try {
    const NamedTensors outputs = Program::fromBytes(file, {.spin = false}).run(inputs);
    channel.write(test::succeeded);
    channel.write(outputs);
  } catch (const Error& error) {
    channel.write(static_cast<int64_t>(error.kind()));
    channel.writeList(std::string(error.what()));
  }
  channel.flush();
}

}  // namespace

int main() {
  try {
    while (true) serve({stdin, stdout});
  } catch (const test::Channel::Closed&) {
    return 0;
  }
}
