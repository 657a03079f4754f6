// Package request turns an OCI spec into what the container asks for. It trusts
// the spec's devices and annotations, which the engine writes, further than
// its environment, which the image may have written.
package request

import (
	"fmt"
	"slices"
	"strings"
)

// The names by which a container asks.
const (
	DevicesAnnotation      = "gpu-hook.devices"
	CapabilitiesAnnotation = "gpu-hook.capabilities"
	DevicesVariable        = "NVIDIA_VISIBLE_DEVICES"
	CapabilitiesVariable   = "NVIDIA_DRIVER_CAPABILITIES"
)

// Mode says how a request chooses GPUs.
type Mode string

// The modes.
const (
	All    Mode = "all"    // every GPU that the caller may use, and at least one
	Auto   Mode = "auto"   // likewise, but there may be none
	None   Mode = "none"   // the driver alone
	Listed Mode = "listed" // those in Names and Granted
)

// Request is what a container asks for.
type Request struct {
	Mode Mode `json:"mode"`
	// Names are indices, UUIDs and PCI addresses, as the user wrote them.
	Names []string `json:"names,omitempty"`
	// Granted are the GPU nodes that the engine has put in the spec.
	Granted      []Grant      `json:"granted,omitempty"`
	Capabilities Capabilities `json:"capabilities"`
	// Requirements are the image's conditions on the driver and the GPU.
	Requirements []Requirement `json:"requirements,omitempty"`
	// Origin names the part of the spec that asked.
	Origin string `json:"origin"`
}

// FromSpec returns nil when the container asks for nothing.
func FromSpec(spec *Spec) (*Request, error) {
	list, origin := spec.setting(DevicesAnnotation, DevicesVariable)
	r := parseDevices(list, origin)
	privileged, granted := spec.privileged(), spec.grants()
	switch {
	case len(granted) > 0 && (r == nil || r.Mode == None || !privileged):
		r = &Request{Mode: Listed, Origin: "the spec's devices"}
	case r == nil:
		return nil, nil
	case spec.inKubernetes() && !privileged:
		// Only the scheduler hands out GPUs there. A pod may still ask for the driver.
		if origin == DevicesVariable || r.Mode != None && r.Mode != Auto {
			return nil, nil
		}
		r.Mode = None
	}
	r.Granted, r.Requirements = granted, spec.requirements()

	list, origin = spec.setting(CapabilitiesAnnotation, CapabilitiesVariable)
	var err error
	if r.Capabilities, err = ParseCapabilities(list); err != nil {
		return nil, fmt.Errorf("%s: %w", origin, err)
	}
	return r, nil
}

// AsksByVariable reports whether NVIDIA's own hook would act on the container.
func (s *Spec) AsksByVariable() bool {
	return parseDevices(s.Getenv(DevicesVariable), DevicesVariable) != nil
}

// setting returns the annotation, or else the variable, and says which.
func (s *Spec) setting(annotation, variable string) (value, origin string) {
	if value := s.Annotations[annotation]; strings.TrimSpace(value) != "" {
		return value, annotation
	}
	return s.Getenv(variable), variable
}

// parseDevices follows NVIDIA: void anywhere cancels the list, and otherwise
// the first keyword overrides it.
func parseDevices(list, origin string) *Request {
	names := splitList(list)
	for i, name := range names {
		names[i] = strings.TrimPrefix(strings.TrimPrefix(name, "nvidia.com/gpu="), "nvidia/")
	}
	if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, "void") }) {
		return nil
	}
	for _, name := range names {
		if mode := Mode(strings.ToLower(name)); mode == All || mode == Auto || mode == None {
			return &Request{Mode: mode, Origin: origin}
		}
	}
	return &Request{Mode: Listed, Names: names, Origin: origin}
}

// inKubernetes goes by what containerd and CRI-O set. Old Podman sets some
// io.kubernetes.cri-o annotations too, so those prove nothing.
func (s *Spec) inKubernetes() bool {
	return s.Annotations["io.kubernetes.cri.container-type"] != "" || s.Annotations["io.kubernetes.pod.namespace"] != ""
}
