#include <format>

#include "tools/cli/commands.hpp"
#include "tools/cli/json.hpp"
#include "tools/cli/session.hpp"
#include "tools/cli/terminal.hpp"

namespace warpweld::cli {
namespace {

void printValues(std::string_view heading, const std::vector<ValueInfo>& values) {
  std::vector<std::vector<std::string>> rows;
  for (const ValueInfo& value : values) {
    std::vector<std::string> remarks;
    if (value.hasDefault) remarks.emplace_back("has a default");
    if (value.decidesShape) remarks.emplace_back("decides a shape");
    rows.push_back({value.name, describe(value), abridged(remarks)});
  }
  print(heading);
  printTable(rows, "lll");
}

void printSummary(const Model& model) {
  printValues("inputs", model.inputs());
  printValues("outputs", model.outputs());
  print(counted(nodeCount(model), "node"));
  std::vector<std::vector<std::string>> rows;
  for (const auto& [name, count] : model.operators()) rows.push_back({name, std::to_string(count)});
  printTable(rows, "lr");
  const std::vector<std::string> unsupported = model.unsupported();
  if (!unsupported.empty()) print("unsupported");
  for (const std::string& line : unsupported) print("  " + line);
}

}  // namespace

ExitStatus readCommand(const Arguments& arguments) {
  const Model model = loadModel(arguments.model);
  const bool isSupported = model.unsupported().empty();
  const std::string ir = arguments.printIr && isSupported ? importedIr(model, arguments.compile) : "";
  if (arguments.json) {
    print(readJson(model, ir));
  } else {
    printSummary(model);
    if (!ir.empty()) print("\n" + ir.substr(0, ir.find_last_not_of('\n') + 1));
  }
  if (isSupported) return ExitStatus::Done;
  tell("error", std::format("{} has nodes that Warpweld cannot compile", arguments.model.string()));
  return ExitStatus::BadInput;
}

}  // namespace warpweld::cli
