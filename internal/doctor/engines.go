package doctor

import "github.com/gpu-hook/gpu-hook/internal/engine/setup"

// CheckEngines judges the set-up of each engine that the host has.
func (r *Report) CheckEngines(engines []setup.Status, staleCDI []string) {
	if len(engines)+len(staleCDI) > 0 {
		r.section("Engines")
	}
	for _, status := range engines {
		for _, fault := range status.Faults {
			r.addMessage(Fault, fault)
		}
		switch {
		case len(status.Faults) > 0:
		case status.Installed:
			r.add(OK, "%s is set up", status.Engine)
		default:
			r.add(Note, "%s is not set up", status.Engine).Fix = "gpu-hook install " + status.Engine
		}
	}
	for _, file := range staleCDI {
		r.add(Fault, "%s does not describe this host's GPUs", file).Fix = "gpu-hook cdi --output /etc/cdi/"
	}
}
