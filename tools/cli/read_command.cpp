#include <algorithm>
#include <format>

#include "tools/cli/commands.hpp"
#include "tools/cli/json.hpp"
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

void printMetadata(const Metadata& metadata) {
  std::vector<std::vector<std::string>> rows;
  const auto add = [&](const std::string& name, const std::string& text) {
    // Shows the start of the first line, cut between UTF-8 characters. `--json` gives the whole text.
    constexpr size_t most = 100;
    size_t end = std::min({text.find('\n'), text.size(), most});
    while (end > 0 && (text[end] & 0xc0) == 0x80) --end;
    if (!text.empty()) rows.push_back({name, text.substr(0, end) + (end < text.size() ? "..." : "")});
  };
  add("producer",
      metadata.producer + (metadata.producerVersion.empty() ? "" : " " + metadata.producerVersion));
  add("graph", metadata.graphName);
  add("domain", metadata.domain);
  add("version", metadata.version == 0 ? "" : std::to_string(metadata.version));
  add("description", metadata.description);
  for (const auto& [name, text] : metadata.properties) add(name, text);
  if (!rows.empty()) print("metadata");
  printTable(rows, "ll");
}

void printInterface(const ModelFile& file) {
  printValues("inputs", file.inputs());
  printValues("outputs", file.outputs());
  printMetadata(file.metadata());
}

void printSaved(const ModelFile& file) {
  printInterface(file);
  std::vector<std::vector<std::string>> rows;
  for (const Compilation& compilation : file.saved()->compilations()) {
    const Compiled compiled{file, *file.saved(), compilation};
    rows.push_back({compiled.describeTarget(), compiled.describeKernels(), compiled.describeInputs()});
  }
  print("compiled for");
  printTable(rows, "lrl");
}

void printList(std::string_view heading, const std::vector<std::string>& lines) {
  if (!lines.empty()) print(heading);
  for (const std::string& line : lines) print("  " + line);
}

void printSummary(const ModelFile& file, const Obstacles& obstacles) {
  const Model& model = *file.model();
  printInterface(file);
  print(counted(*file.nodeCount(), "node"));
  std::vector<std::vector<std::string>> rows;
  for (const auto& [name, count] : model.operators()) rows.push_back({name, std::to_string(count)});
  printTable(rows, "lr");
  rows.clear();
  for (const ComputedValue& value : computedValues(model))
    rows.push_back({value.name, value.op, value.node == value.name ? "" : "node " + value.node});
  if (!rows.empty()) print("values, for -o and --expect");
  printTable(rows, "lll");
  printList("not checked", obstacles.unchecked);
  printList("unsupported", obstacles.found);
}

}  // namespace

ExitStatus readCommand(const Arguments& arguments) {
  const ModelFile file(arguments);
  if (file.saved()) {
    arguments.json ? print(readJson(file, {}, "")) : printSaved(file);
    return ExitStatus::Done;
  }
  const Model& model = *file.model();
  const Obstacles obstacles = findObstacles(model, arguments.compile);
  const bool isSupported = obstacles.found.empty();
  const std::string ir = arguments.printIr && isSupported ? importedIr(model, arguments.compile) : "";
  if (arguments.json) {
    print(readJson(file, obstacles, ir));
  } else {
    printSummary(file, obstacles);
    if (!ir.empty()) print("\n" + ir.substr(0, ir.find_last_not_of('\n') + 1));
  }
  if (isSupported) return ExitStatus::Done;
  tell("error", std::format("{} has nodes that Warpweld cannot compile", arguments.model.string()));
  return ExitStatus::BadInput;
}

}  // namespace warpweld::cli
