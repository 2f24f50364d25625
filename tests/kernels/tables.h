// Reads an array that a test has written, into memory of exactly its size.
#pragma once

#include <filesystem>
#include <fstream>
#include <vector>

template <typename Element>
std::vector<Element> table(const char* name) {
  std::vector<Element> values(std::filesystem::file_size(name) / sizeof(Element));
  std::ifstream(name, std::ios::binary).read(reinterpret_cast<char*>(values.data()), values.size() * sizeof(Element));
  return values;
}
