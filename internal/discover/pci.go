package discover

const pciDevices = "/sys/bus/pci/devices/"

// NVIDIAVendorID is NVIDIA's on the PCI bus.
const NVIDIAVendorID = 0x10de

// Cards lists the PCI addresses of a vendor's GPUs, with or without a driver.
func (h *Host) Cards(vendorID uint64) (addresses []string) {
	const displayClass = 0x03
	for _, address := range h.list(pciDevices) {
		if h.readNumber(pciDevices+address+"/vendor") == vendorID && h.readNumber(pciDevices+address+"/class")>>16 == displayClass {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
