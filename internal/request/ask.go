package request

import (
	"slices"
	"strings"
)

// Vendor is a maker of GPUs.
type Vendor string

// The vendors.
const (
	NVIDIA Vendor = "nvidia"
	AMD    Vendor = "amd"
	Intel  Vendor = "intel"
)

// Vendors are in the order of every listing.
var Vendors = []Vendor{NVIDIA, AMD, Intel}

// Mode says how an ask chooses GPUs.
type Mode string

// The modes.
const (
	All    Mode = "all"    // every GPU that the caller may use, and at least one
	Auto   Mode = "auto"   // likewise, but there may be none
	None   Mode = "none"   // NVIDIA's driver alone
	Listed Mode = "listed" // those in Names
)

// Ask is a choice among the GPUs of one vendor, or of any.
type Ask struct {
	// Vendor is empty for any.
	Vendor Vendor `json:"vendor,omitempty"`
	Mode   Mode   `json:"mode"`
	// Names are indices, ranges, IDs, PCI addresses and MIG names, as the user wrote them.
	Names []string `json:"names,omitempty"`
	// Origin names the part of the spec that asked.
	Origin string `json:"origin"`
}

// Concerns reports whether the ask may choose this vendor's GPUs.
func (a Ask) Concerns(vendor Vendor) bool { return a.Vendor == "" || a.Vendor == vendor }

func (a Ask) String() string {
	what := string(a.Mode)
	if a.Mode == Listed {
		what = strings.Join(a.Names, ",")
	}
	if a.Vendor != "" {
		what = string(a.Vendor) + " " + what
	}
	return what + ", from " + a.Origin
}

func (s *Spec) asks() []Ask {
	list, origin := s.setting(DevicesAnnotation, DevicesVariable)
	if origin == DevicesAnnotation {
		return parseDevices(list, "", origin)
	}
	// For AMD, "none" is no request.
	amd := slices.DeleteFunc(parseDevices(s.Getenv(AMDDevicesVariable), AMD, AMDDevicesVariable), func(a Ask) bool { return a.Mode == None })
	return append(parseDevices(list, NVIDIA, origin), amd...)
}

// AsksByVariable reports whether NVIDIA's own hook would act on the container.
func (s *Spec) AsksByVariable() bool {
	return len(parseDevices(s.Getenv(DevicesVariable), NVIDIA, "")) > 0
}

// parseDevices makes an ask for each vendor that the list names. It follows
// NVIDIA: void anywhere cancels the list, and the first keyword overrides names.
func parseDevices(list string, byDefault Vendor, origin string) (asks []Ask) {
	for _, item := range splitList(list) {
		if strings.EqualFold(item, "void") {
			return nil
		}
		vendor, name := splitVendor(item, byDefault)
		at := slices.IndexFunc(asks, func(a Ask) bool { return a.Vendor == vendor })
		if at < 0 {
			at, asks = len(asks), append(asks, Ask{Vendor: vendor, Mode: Listed, Origin: origin})
		}
		switch ask, mode := &asks[at], Mode(strings.ToLower(name)); {
		case ask.Mode != Listed:
		case mode == All || mode == Auto || mode == None:
			ask.Mode, ask.Names = mode, nil
		default:
			ask.Names = append(ask.Names, name)
		}
	}
	return asks
}

// splitVendor reads amd/0, and the CDI name amd.com/gpu=0.
func splitVendor(item string, byDefault Vendor) (Vendor, string) {
	prefix, name, found := strings.Cut(item, "/")
	vendor := Vendor(strings.TrimSuffix(strings.ToLower(prefix), ".com"))
	if !found || !slices.Contains(Vendors, vendor) {
		return byDefault, item
	}
	return vendor, strings.TrimPrefix(name, "gpu=")
}
