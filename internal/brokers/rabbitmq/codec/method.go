package codec

// Method is a class id in the high 16 bits and a method id in the low 16 bits.
type Method uint32

// The methods that mqdup decodes.
const (
	ConnectionStartOK Method = 10<<16 | 11
	ConnectionTuneOK  Method = 10<<16 | 31
	ConnectionOpen    Method = 10<<16 | 40
	ConnectionOpenOK  Method = 10<<16 | 41
	ConnectionClose   Method = 10<<16 | 50
	ConnectionCloseOK Method = 10<<16 | 51
	ChannelOpen       Method = 20<<16 | 10
	ChannelClose      Method = 20<<16 | 40
	ChannelCloseOK    Method = 20<<16 | 41
	ExchangeDeclare   Method = 40<<16 | 10
	ExchangeDelete    Method = 40<<16 | 20
	ExchangeBind      Method = 40<<16 | 30
	ExchangeUnbind    Method = 40<<16 | 40
	QueueDeclare      Method = 50<<16 | 10
	QueueBind         Method = 50<<16 | 20
	QueuePurge        Method = 50<<16 | 30
	QueueDelete       Method = 50<<16 | 40
	QueueUnbind       Method = 50<<16 | 50
	BasicQos          Method = 60<<16 | 10
	BasicConsume      Method = 60<<16 | 20
	BasicCancel       Method = 60<<16 | 30
	BasicPublish      Method = 60<<16 | 40
	BasicReturn       Method = 60<<16 | 50
	BasicDeliver      Method = 60<<16 | 60
	BasicGet          Method = 60<<16 | 70
	BasicGetOK        Method = 60<<16 | 71
	BasicGetEmpty     Method = 60<<16 | 72
	BasicAck          Method = 60<<16 | 80
	BasicReject       Method = 60<<16 | 90
	BasicRecoverAsync Method = 60<<16 | 100
	BasicRecover      Method = 60<<16 | 110
	BasicNack         Method = 60<<16 | 120
	ConfirmSelect     Method = 85<<16 | 10
	TxSelect          Method = 90<<16 | 10
	TxCommit          Method = 90<<16 | 20
	TxRollback        Method = 90<<16 | 30
)

// IsReplyTo reports whether m answers request. The id of an "-ok" method follows its request's, except for exchange.unbind.
func (m Method) IsReplyTo(request Method) bool {
	return m == request+1 || m == BasicGetEmpty && request == BasicGet
}

func (m Method) hasContent() bool {
	return m == BasicPublish || m == BasicDeliver || m == BasicGetOK || m == BasicReturn
}
