package cuda

import "strings"

// GPU is what procfs and sysfs tell of a card.
type GPU struct {
	Model string
	// Capability is its compute capability, or empty.
	Capability string
}

// chips maps PCI device IDs, which NVIDIA hands out in a block for each chip.
var chips = []struct {
	first, last uint16
	capability  string
}{
	{0x0fc0, 0x0fff, "3.0"}, {0x1000, 0x102c, "3.5"}, {0x102d, 0x102d, "3.7"}, {0x1180, 0x11ff, "3.0"}, {0x1280, 0x12bf, "3.5"}, // Kepler
	{0x1340, 0x13bf, "5.0"}, {0x13c0, 0x143f, "5.2"}, {0x17c0, 0x17ff, "5.2"}, // Maxwell
	{0x15f0, 0x15ff, "6.0"}, {0x1b00, 0x1d7f, "6.1"}, // Pascal
	{0x1d80, 0x1dff, "7.0"},                          // Volta
	{0x1e00, 0x1fff, "7.5"}, {0x2180, 0x21ff, "7.5"}, // Turing
	{0x2080, 0x20ff, "8.0"}, {0x2200, 0x227f, "8.6"}, {0x2400, 0x25ff, "8.6"}, // Ampere
	{0x2680, 0x28ff, "8.9"},                                                                                                          // Ada
	{0x2300, 0x237f, "9.0"},                                                                                                          // Hopper
	{0x2900, 0x29ff, "10.0"}, {0x3180, 0x31ff, "10.3"}, {0x2b80, 0x2dff, "12.0"}, {0x2f00, 0x2f7f, "12.0"}, {0x2e00, 0x2e7f, "12.1"}, // Blackwell
}

// CapabilityOf returns the compute capability of a PCI device ID, or "".
func CapabilityOf(deviceID uint16) string {
	for _, chip := range chips {
		if chip.first <= deviceID && deviceID <= chip.last {
			return chip.capability
		}
	}
	return ""
}

// family is what a model's name says of its brand. Only NVML knows the brand
// itself, and drivers differ on it, so a family lists all that it could be.
type family struct {
	word   string
	brands []string
	// forward means that a compat library accepts the family.
	forward bool
}

var (
	dataCentreBrands  = []string{"nvidia", "tesla", "grid", "vapps", "vpc", "vcs", "vws", "cloudgaming", "unknown"}
	workstationBrands = append([]string{"quadro", "quadrortx", "nvidiartx"}, dataCentreBrands...)
)

// families are tried in order. A model in none of them could be anything.
var families = []family{
	{"graphics device", nil, false},
	{"titan", []string{"titan", "titanrtx", "geforce"}, false},
	{"geforce", []string{"geforce", "geforcertx"}, false},
	{"nvs", []string{"nvs"}, false},
	{"quadro", workstationBrands, true},
	{"rtx", workstationBrands, true},
	{"tesla", dataCentreBrands, true},
	{"grid", dataCentreBrands, true},
	{"nvidia", dataCentreBrands, true},
	// Before branch 465 these names had no "NVIDIA".
	{"a100", dataCentreBrands, true}, {"a10", dataCentreBrands, true}, {"a30", dataCentreBrands, true}, {"a40", dataCentreBrands, true},
}

func (g GPU) family() family {
	model := strings.ToLower(g.Model)
	for _, f := range families {
		if strings.Contains(model, f.word) {
			return f
		}
	}
	return family{}
}

// lastBranch is the newest driver branch that knows the GPU, or 0 if all do.
func (g GPU) lastBranch() int {
	switch g.Capability {
	case "3.0", "3.5", "3.7":
		return 470
	case "5.0", "5.2", "6.0", "6.1", "7.0":
		return 580
	}
	return 0
}
