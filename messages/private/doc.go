// Package private has the messages that the runtime's actors send each other.
// It is for reading, not for importing: any release may change it.
package private
