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
	AMDDevicesVariable     = "AMD_VISIBLE_DEVICES"
	CapabilitiesVariable   = "NVIDIA_DRIVER_CAPABILITIES"
)

// Request is what a container asks for.
type Request struct {
	Asks []Ask `json:"asks,omitempty"`
	// Granted are the GPU nodes that the engine has put in the spec. They replace
	// the asks of their vendor, unless the container is Privileged.
	Granted      []Grant      `json:"granted,omitempty"`
	Privileged   bool         `json:"privileged,omitempty"`
	Capabilities Capabilities `json:"capabilities"`
	// Channels are IMEX channels.
	Channels []uint32 `json:"imexChannels,omitempty"`
	// Requirements are the image's conditions on the driver and the GPU.
	Requirements []Requirement `json:"requirements,omitempty"`
}

const maxNames = 1024

// Trust says how far a spec's words count.
type Trust int

// The levels.
const (
	// Usual is DevicesOnly in Kubernetes, where a scheduler hands out the GPUs, and else Words.
	Usual Trust = iota
	// Words lets the annotations and the variables ask.
	Words
	// DevicesOnly lets only the spec's nodes give a GPU.
	DevicesOnly
)

// FromSpec returns nil when the container asks for nothing.
func FromSpec(spec *Spec, trust Trust) (*Request, error) {
	r := &Request{Asks: spec.asks(), Granted: spec.grants(), Privileged: spec.privileged()}
	restricted := !r.Privileged && (trust == DevicesOnly || trust == Usual && spec.inKubernetes())
	if restricted {
		// It may still ask for the driver's files.
		r.Asks = slices.DeleteFunc(r.Asks, func(a Ask) bool { return a.Mode != None && a.Mode != Auto })
		for i := range r.Asks {
			r.Asks[i].Mode = None
		}
	}
	if len(r.Asks) == 0 && len(r.Granted) == 0 {
		return nil, nil
	}
	for _, ask := range r.Asks {
		if len(ask.Names) > maxNames {
			return nil, fmt.Errorf("%s names over %d GPUs; use all", ask.Origin, maxNames)
		}
	}
	r.Requirements = spec.requirements()

	list, origin := spec.setting(CapabilitiesAnnotation, CapabilitiesVariable)
	var err error
	if r.Capabilities, err = ParseCapabilities(list); err != nil {
		return nil, fmt.Errorf("%s: %w", origin, err)
	}
	if !r.Capabilities.HasAny(AllCapabilities &^ Compat32) {
		r.Capabilities |= DefaultCapabilities
	}
	// Extras widen what a container reaches, so an image's variables cannot add them
	// to what the user gave by annotation or by node.
	_, askedBy := spec.setting(DevicesAnnotation, DevicesVariable)
	granted := slices.ContainsFunc(r.Granted, func(g Grant) bool { return g.Major == NVIDIAMajor })
	variablesCount := r.Privileged || !restricted && !granted && askedBy != DevicesAnnotation
	if restricted || origin == CapabilitiesVariable && !variablesCount {
		r.Capabilities &^= Extras
	}
	if !restricted {
		err = r.addExtras(spec, variablesCount)
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

// MayAsk reports, cheaply, whether FromSpec could find a request at any level of trust.
func (s *Spec) MayAsk() bool { return len(s.asks()) > 0 || len(s.grants()) > 0 }

// NamesOtherVendor reports whether the spec asks for AMD's or Intel's GPUs by name.
func (s *Spec) NamesOtherVendor() bool {
	return slices.ContainsFunc(s.asks(), func(a Ask) bool { return !a.Concerns(NVIDIA) })
}

// LeaveOutNVIDIA is for a container whose NVIDIA driver comes from another tool.
func (r *Request) LeaveOutNVIDIA() {
	r.Asks = slices.DeleteFunc(r.Asks, func(a Ask) bool { return a.Concerns(NVIDIA) })
	r.Granted = slices.DeleteFunc(r.Granted, func(g Grant) bool { return g.Major == NVIDIAMajor })
}

// setting returns the annotation, or else the variable, and says which.
func (s *Spec) setting(annotation, variable string) (value, origin string) {
	if value := s.Annotations[annotation]; strings.TrimSpace(value) != "" {
		return value, annotation
	}
	return s.Getenv(variable), variable
}

// inKubernetes goes by what containerd and CRI-O set. Old Podman sets some
// io.kubernetes.cri-o annotations too, so those prove nothing.
func (s *Spec) inKubernetes() bool {
	return s.Annotations["io.kubernetes.cri.container-type"] != "" || s.Annotations["io.kubernetes.pod.namespace"] != ""
}

// Concerns reports whether a vendor's GPUs have to be looked for.
func (r *Request) Concerns(vendor Vendor) bool {
	return slices.ContainsFunc(r.Asks, func(a Ask) bool { return a.Concerns(vendor) && (a.Mode != None || vendor == NVIDIA) }) ||
		slices.ContainsFunc(r.Granted, func(g Grant) bool { return (g.Major == DRMMajor) == (vendor != NVIDIA) })
}

// NamesMIGByUUID reports whether the request needs what only NVML can tell.
func (r *Request) NamesMIGByUUID() bool {
	return slices.ContainsFunc(r.Asks, func(a Ask) bool {
		return slices.ContainsFunc(a.Names, func(name string) bool {
			return strings.HasPrefix(strings.ToUpper(name), "MIG-") && !strings.Contains(name, "/")
		})
	})
}
