name: payments-monitor
from: { template: base }
files: { update-code: /usr/local/bin/update-code }
gateways: [payments-code]
