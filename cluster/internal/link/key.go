package link

import (
	"bytes"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"net"
	"time"

	"golang.org/x/crypto/chacha20poly1305"
)

// protocol counts the changes after which nodes could not understand those of earlier releases. It is part
// of every subject, so such nodes never meet.
const protocol = 1

// peerName is the name in the certificates of nodes, which trust each other whatever their addresses.
const peerName = "node.quire.invalid"

// Key is all that follows from the cluster's secret.
type Key struct {
	naming    []byte
	sealing   cipher.AEAD
	signing   ed25519.PrivateKey
	authority *x509.Certificate
	namespace string // the first token of every subject
}

// NewKey derives a key.
func NewKey(secret []byte) (*Key, error) {
	derived, err := hkdf.Key(sha256.New, secret, nil, "quire cluster", 3*32)
	if err != nil {
		return nil, err
	}
	k := &Key{naming: derived[:32], signing: ed25519.NewKeyFromSeed(derived[64:])}
	k.namespace = "quire." + k.digest(fmt.Sprint("protocol ", protocol))[:12]
	k.sealing, err = chacha20poly1305.NewX(derived[32:64])
	if err != nil {
		return nil, err
	}
	authority := certificate("Quire cluster", big.NewInt(1))
	authority.IsCA, authority.BasicConstraintsValid, authority.KeyUsage = true, true, x509.KeyUsageCertSign
	signed, err := x509.CreateCertificate(rand.Reader, authority, authority, k.signing.Public(), k.signing)
	if err != nil {
		return nil, err
	}
	k.authority, err = x509.ParseCertificate(signed)
	return k, err
}

// certificate returns a template that is valid whatever a machine's clock says.
func certificate(name string, serial *big.Int) *x509.Certificate {
	return &x509.Certificate{
		SerialNumber: serial, Subject: pkix.Name{CommonName: name},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
	}
}

// Authority returns the certificate of the cluster's authority, in DER.
func (k *Key) Authority() []byte { return k.authority.Raw }

// Issue makes a key pair with a certificate for some host names or addresses, as a server and as a client.
func (k *Key) Issue(hosts ...string) (tls.Certificate, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf := certificate(hosts[0], nil)
	leaf.KeyUsage = x509.KeyUsageDigitalSignature
	leaf.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, ip)
		} else {
			leaf.DNSNames = append(leaf.DNSNames, host)
		}
	}
	signed, err := x509.CreateCertificate(rand.Reader, leaf, k.authority, public, k.signing)
	return tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: private}, err
}

// mutualTLS returns the configuration for both ends of a link between nodes.
func (k *Key) mutualTLS() (*tls.Config, error) {
	own, err := k.Issue(peerName)
	trusted := x509.NewCertPool()
	trusted.AddCert(k.authority)
	return &tls.Config{
		Certificates: []tls.Certificate{own}, RootCAs: trusted, ClientCAs: trusted, ServerName: peerName,
		ClientAuth: tls.RequireAndVerifyClientCert, MinVersion: tls.VersionTLS13,
	}, err
}

// externalTLS returns the configuration for a link to the operator's NATS. Its certificate must
// be for its host, from the cluster's authority or from one that the system trusts.
func (k *Key) externalTLS() (*tls.Config, error) {
	own, err := k.Issue(peerName)
	if err != nil {
		return nil, err
	}
	trusted, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	trusted.AddCert(k.authority)
	return &tls.Config{Certificates: []tls.Certificate{own}, RootCAs: trusted, MinVersion: tls.VersionTLS12}, nil
}

// digest returns a token for a subject, which tells nothing of the text without the key.
func (k *Key) digest(text string) string {
	mac := hmac.New(sha256.New, k.naming)
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil)[:12])
}

// seal encrypts a message for a subject and its reply subject. So nobody else who uses the operator's
// NATS can read it, forge it or send it elsewhere.
func (k *Key) seal(subject, reply string, parts ...[]byte) []byte {
	nonce := make([]byte, k.sealing.NonceSize())
	_, _ = rand.Read(nonce) // It never fails.
	sealed := bytes.Join(append(append([][]byte{nonce}, parts...), make([]byte, k.sealing.Overhead())), nil)
	plain := sealed[len(nonce) : len(sealed)-k.sealing.Overhead()]
	k.sealing.Seal(plain[:0], nonce, plain, []byte(subject+" "+reply))
	return sealed
}

// open decrypts a message in place.
func (k *Key) open(subject, reply string, sealed []byte) ([]byte, error) {
	if len(sealed) < k.sealing.NonceSize() {
		return nil, errors.New("the message is too short")
	}
	nonce, text := sealed[:k.sealing.NonceSize()], sealed[k.sealing.NonceSize():]
	return k.sealing.Open(text[:0], nonce, text, []byte(subject+" "+reply))
}
