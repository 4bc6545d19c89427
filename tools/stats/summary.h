#pragma once

// Parts of the summary and its JSON, for the commands that show statistics.

#include <string>
#include <string_view>

#include "support/text.h"
#include "tools/stats/json.h"
#include "tools/stats/statistics.h"

namespace cimc::inline tools {

std::string_view mode_name(bool stream);
std::string_view mode_name(const Statistics& statistics, const LayerStatistics& layer);

Json to_json_value(const Statistics& statistics);
Json group_json(const Statistics& statistics, const GroupStatistics& group);
Json layer_json(const LayerStatistics& layer);

/// A title, then rows for latency, energy and traffic, to which a command adds its own.
std::string summary_title(const Statistics& statistics);
Table headline_table(const Statistics& statistics);

/// The given layers, with their costs.
Table layer_table(const Statistics& statistics, const std::vector<int64_t>& layers);

/// "conv1 .. pool5 (7)"
std::string layer_span(const Statistics& statistics, const GroupStatistics& group);

/// The end of a long name, which is where exporters put what tells two apart.
std::string shortened(std::string name);

std::string figures(double value);      // Three of them, without an exponent.
std::string percent_text(double part);  // "12.5%"
std::string decibel_text(double snr);   // "38.2 dB", or "exact"

}  // namespace cimc::inline tools
