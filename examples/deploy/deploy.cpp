// A saved program run by the small runtime alone: no compiler, no ONNX. It takes one picture of bytes.

#include <algorithm>
#include <cstdint>
#include <iostream>

#include <warpweld/program.hpp>

namespace {

void enhance(const char* path) {
  const auto program = warpweld::Program::load(path, {.threads = 2});
  const warpweld::Compilation compilation = program.prepareShapes();
  const warpweld::CompiledInput& input = compilation.inputs.at(0);

  // An application would decode a picture here. This one is an even grey.
  const auto picture = warpweld::Tensor::allocate(warpweld::DataType::U8, input.shape);
  std::fill_n(picture.mutableData<uint8_t>(), picture.size(), 51);
  const warpweld::Tensor result = program.run({{input.name, picture}})[0];

  const auto [least, most] = std::minmax_element(result.data<float>(), result.data<float>() + result.size());
  std::cout << program.metadata().graphName << " on " << compilation.arch << ": " << picture.describe()
            << " gave " << result.describe() << ", from " << *least << " to " << *most << "\n";
}

}  // namespace

int main(int count, char** words) {
  if (count != 2) {
    std::cerr << "usage: warpweld-deploy PROGRAM.ww\n";
    return 2;
  }
  try {
    enhance(words[1]);
    return 0;
  } catch (const warpweld::Error& error) {
    std::cerr << "error: " << error.what() << "\n";
    return 2;
  }
}
