package nomad

const (
	// relayKey is in the meta of a job whose replicas reach "gateway" through their client's relay.
	relayKey = "faas_caravan_relay"
	// relayAddress is where a client's relay listens. Nomad fills it in.
	relayAddress = "${attr.driver.docker.bridge_ip}"
)

// gatewayHosts returns the lines that a replica's /etc/hosts gains, as Docker takes them.
func (d *Driver) gatewayHosts() []string {
	address := relayAddress
	if !d.config.Relay {
		if !d.config.GatewayAddress.IsValid() {
			return nil
		}
		address = d.config.GatewayAddress.WithZone("").String()
	}
	return []string{"gateway:" + address, "gateway.openfaas:" + address}
}

// noteGateway says in a job's meta how it reaches "gateway", since a list of jobs shows nothing of their tasks.
func (d *Driver) noteGateway(meta map[string]string) {
	if d.config.Relay {
		meta[relayKey] = "true"
	}
}

// hasOtherGateway reports whether a job was made before the relay was turned on or off.
func (d *Driver) hasOtherGateway(meta map[string]string) bool {
	return (meta[relayKey] != "") != d.config.Relay
}
