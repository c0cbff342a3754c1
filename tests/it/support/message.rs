//! A message to publish.

use lapin::BasicProperties;
use lapin::types::AMQPValue;

#[derive(Clone, Debug)]
pub struct Message {
    pub key: String,
    pub body: Vec<u8>,
    pub properties: BasicProperties,
}

impl Message {
    /// A persistent message with no other property.
    pub fn new(key: &str, body: impl Into<Vec<u8>>) -> Self {
        let properties = BasicProperties::default().with_delivery_mode(2);
        Self {
            key: key.to_owned(),
            body: body.into(),
            properties,
        }
    }

    pub fn json(key: &str, body: serde_json::Value) -> Self {
        Self::new(key, body.to_string()).content_type("application/json")
    }

    pub fn id(self, id: &str) -> Self {
        self.with(|properties| properties.with_message_id(id.into()))
    }

    pub fn content_type(self, content_type: &str) -> Self {
        self.with(|properties| properties.with_content_type(content_type.into()))
    }

    pub fn header(self, name: &str, text: &str) -> Self {
        self.typed_header(name, AMQPValue::LongString(text.into()))
    }

    pub fn typed_header(self, name: &str, value: AMQPValue) -> Self {
        let mut headers = self.properties.headers().clone().unwrap_or_default();
        headers.insert(name.into(), value);
        self.with(|properties| properties.with_headers(headers))
    }

    pub fn with(mut self, change: impl FnOnce(BasicProperties) -> BasicProperties) -> Self {
        self.properties = change(self.properties);
        self
    }
}
