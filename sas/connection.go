package sas

import "github.com/busd/busd/api"

// Keyless is what the Azure emulator documents, for SDKs that need some key where a node needs none.
var Keyless = Credential{KeyName: api.RootKey, Secret: "SAS_KEY_VALUE"}

// ConnectionString is for Azure's SDKs. With emulator, their AMQP goes without TLS.
func (c Credential) ConnectionString(address string, emulator bool) string {
	text := "Endpoint=sb://" + address + ";"
	if c.Token != "" {
		text += "SharedAccessSignature=" + c.Token
	} else {
		text += AccessKey(c.Entity, c.KeyName, c.Secret)
	}
	if emulator {
		text += ";UseDevelopmentEmulator=true"
	}
	return text
}
