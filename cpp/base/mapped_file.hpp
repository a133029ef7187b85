// A whole file as read-only memory, which all processes that map it share.
#pragma once

#include <filesystem>

#include "base/buffer.hpp"

namespace piecemill {

// Throws std::system_error. Nothing is read yet.
Table<u8> map_file(const std::filesystem::path& path);

// Brings all of it in at once, which is quicker than a fault for every few pages.
void read_ahead(const Table<u8>& file);

}  // namespace piecemill
