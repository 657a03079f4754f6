package request

import (
	"fmt"
	"slices"
	"strconv"
)

// The names by which a container asks for IMEX channels.
const (
	ChannelsAnnotation = "gpu-hook.imex-channels"
	ChannelsVariable   = "NVIDIA_IMEX_CHANNELS"
)

// extraVariables each turn an extra on, with exactly this value.
var extraVariables = []struct {
	name, value string
	extra       Capabilities
}{
	{"NVIDIA_MPS", "enabled", MPS}, {"NVIDIA_GDS", "enabled", GDS}, {"NVIDIA_GDRCOPY", "enabled", GDRCopy},
	{"NVIDIA_MOFED", "enabled", InfiniBand}, {"NVIDIA_NVSWITCH", "enabled", NVSwitch},
	{"NVIDIA_MIG_CONFIG_DEVICES", "all", MIGConfig}, {"NVIDIA_MIG_MONITOR_DEVICES", "all", MIGMonitor},
}

func (r *Request) addExtras(spec *Spec, variablesCount bool) error {
	for _, v := range extraVariables {
		if variablesCount && spec.Getenv(v.name) == v.value {
			r.Capabilities |= v.extra
		}
	}
	if managing := r.Capabilities & (MIGConfig | MIGMonitor); managing != 0 && !spec.hasSysAdmin() {
		return fmt.Errorf("%s reaches every MIG slice of the host; give the container CAP_SYS_ADMIN, or do not ask for it", managing)
	}

	list, origin := spec.setting(ChannelsAnnotation, ChannelsVariable)
	// As with NVIDIA's hook, "all" gives none: old images would get it unasked.
	if list == "all" || origin == ChannelsVariable && !variablesCount {
		return nil
	}
	const maxChannels = 4096
	for _, item := range splitList(list) {
		channel, err := strconv.ParseUint(item, 10, 20)
		if err != nil || len(r.Channels) == maxChannels {
			return fmt.Errorf("%s: cannot take the channel %q; list up to %d numbers below 1048576", origin, item, maxChannels)
		}
		r.Channels = append(r.Channels, uint32(channel))
	}
	slices.Sort(r.Channels)
	r.Channels = slices.Compact(r.Channels)
	return nil
}
