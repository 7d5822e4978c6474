#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <warpweld/options.hpp>

/// Results go to standard output. Progress, notes, warnings and errors go to standard error.
namespace warpweld::cli {

/// Updates the progress line, if standard error is a terminal. Whatever is printed next erases the line.
void showProgress(const Progress& progress);

/// Shows a progress bar in the same line, with the rate and the time left. `total` is 0 if it is not known.
void showBar(size_t done, size_t total, double seconds);

/// Shows a progress bar in the same line, before the name of the stage.
void showStageBar(const Progress& progress);

/// Prints "KIND: TEXT" on standard error.
void tell(std::string_view kind, std::string_view text);

/// Prints `text` and a new line on standard output. Throws if that fails.
void print(std::string_view text);

/// Prints `rows` in aligned columns. `alignment` has an 'l' (left) or an 'r' (right) for each column.
void printTable(const std::vector<std::vector<std::string>>& rows, std::string_view alignment);

/// Such as "3.21 ms" and "12.5 MB".
std::string formatSeconds(double seconds);
std::string formatBytes(int64_t bytes);

/// Such as "1 kernel" and "2 kernels".
std::string counted(size_t count, std::string_view noun);

/// Joins up to `most` names with commas, and counts the rest: "a, b and 3 more".
std::string abridged(const std::vector<std::string>& names, size_t most = 6);

}  // namespace warpweld::cli
