// The .cim file: a header, tagged sections and a checksum. docs/program-file.md specifies it.

#include "machine/format/program.h"

#include <fmt/format.h>
#include <zlib.h>

#include <map>

#include "machine/format/bytes.h"
#include "machine/format/description.h"
#include "machine/format/upgrade.h"
#include "machine/image/image.h"

namespace cimc::inline machine {
namespace {

// As in PNG, the magic number does not survive a transfer in text mode.
constexpr std::string_view kMagic = "\211CIM\r\n\032\n";
constexpr uint32_t kVersion = 2;
constexpr size_t kSizeAt = 12, kHeaderBytes = 20, kChecksumBytes = 4;

// Also as in PNG, a reader may skip a section whose tag starts in lower case.
constexpr std::string_view kDescription = "DESC", kImage = "IMAG", kNotes = "note",
                           kWeights = "WGHT";
constexpr size_t kTagBytes = 4;

uint32_t checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

void put_section(std::string& out, std::string_view tag, const auto& values) {
  const std::string_view bytes = bytes_of(values.data(), values.size());
  const uint64_t size = bytes.size();
  out += tag;
  out += bytes_of(&size);
  const size_t end = round_up(out.size() + size, kWordBytes);
  out.reserve(end + kChecksumBytes);  // The checksum must not make room for the weights twice.
  out += bytes;
  out.resize(end);
}

Program read_sections(ByteReader in) {
  std::map<std::string_view, ByteReader> sections;
  while (in.left() > 0) {
    const std::string_view tag = in.take(kTagBytes);
    const auto size = in.get_fixed<uint64_t>();
    if (!sections.emplace(tag, in.part(size)).second) in.refuse("it has a section twice");
    in.take(-size % kWordBytes);
  }
  const auto take = [&](std::string_view tag) {
    const auto section = sections.extract(tag);
    return section ? section.mapped() : in.part(0);
  };
  ByteReader description = take(kDescription), weights = take(kWeights);
  std::vector<Word> image, notes;
  take(kImage).get_rest(image);
  take(kNotes).get_rest(notes);
  for (const auto& [tag, section] : sections) {
    if ('a' <= tag[0] && tag[0] <= 'z') continue;
    refuse_newer(in.where(), fmt::format("it has an unknown section, {:?}", tag));
  }
  Program program = decode_description(description);
  read_image(image, notes, program, in.where());
  weights.get_rest(program.weights);
  return program;
}

}  // namespace

std::vector<const Segment*> segments_of(const Program& program) {
  std::vector<const Segment*> segments;
  for (const auto& step : program.steps) {
    if (const auto* segment = std::get_if<Segment>(&step)) segments.push_back(segment);
  }
  return segments;
}

void seal_program(std::string& bytes) {
  const uint64_t size = bytes.size() + kChecksumBytes;
  bytes.replace(kSizeAt, sizeof size, bytes_of(&size));
  const uint32_t sum = checksum(bytes);
  bytes += bytes_of(&sum);
}

std::string encode_program(const Program& program) {
  std::string bytes(kMagic);
  bytes += bytes_of(&kVersion);
  bytes.resize(kHeaderBytes);
  put_section(bytes, kDescription, encode_description(program));
  put_section(bytes, kImage, build_image(program).words);
  put_section(bytes, kNotes, build_image(program, Part::kNotes).words);
  put_section(bytes, kWeights, program.weights);
  seal_program(bytes);
  return bytes;
}

Program decode_program(std::string_view bytes, std::string_view where) {
  if (!bytes.starts_with(kMagic)) {
    throw Error(where, "this is not a cimc program", "give a file that `cimc compile` wrote");
  }
  const auto damaged = [&](std::string_view cause) {
    return Error(where, cause, "copy or compile it again");
  };
  if (bytes.size() < kHeaderBytes + kChecksumBytes) throw damaged("the file is cut short");
  ByteReader in(bytes.substr(kMagic.size()), where);
  const auto version = in.get_fixed<uint32_t>();
  if (version < 1 || version > kVersion) {
    refuse_newer(where, fmt::format("its format has version {}, not 1 or {}", version, kVersion));
  }
  if (const auto size = in.get_fixed<uint64_t>(); size != bytes.size()) {
    throw damaged(fmt::format("the file is {}: it has {} bytes instead of {}",
                              bytes.size() < size ? "cut short" : "too long", bytes.size(), size));
  }
  const ByteReader payload = in.part(in.left() - kChecksumBytes);
  if (checksum(bytes.substr(0, bytes.size() - kChecksumBytes)) != in.get_fixed<uint32_t>()) {
    throw damaged("the file is damaged: its checksum does not match");
  }
  return version == 1 ? upgrade_format_1(payload) : read_sections(payload);
}

}  // namespace cimc::inline machine
