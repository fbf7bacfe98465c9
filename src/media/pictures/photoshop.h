// Parses Photoshop's image resource blocks (8BIM), where picture files store IPTC data whichever program
// wrote it.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "impasto/media.h"

namespace impasto {

/// The values of each dataset in IPTC's application record, by dataset number.
using IptcRecord = std::map<int, std::vector<std::string>>;

IptcRecord iptc_record(std::string_view resources);
/// Wraps bare IPTC datasets in an image resource block.
std::string iptc_resource(std::string_view datasets);

/// Removes the blocks that become stale when the pixels change, such as the thumbnail.
void remove_outdated_resources(Picture& picture);
/// Removes the vector paths and records that in `left_out`. Paths scale with a picture but do not rotate with
/// it.
void remove_paths(Picture& picture);
/// Removes every block except the IPTC data and its digest, and records that in `left_out`.
void leave_out_other_resources(Picture& picture);

}  // namespace impasto
